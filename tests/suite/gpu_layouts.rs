//! Layouts that take the rarer paths of the GPU's unordered search.

use fastrand::Rng;
use tch::{Device, Kind, Tensor};
use tch_neighbors::{Error, Limit, NeighborPairs, Options, neighbor_pairs};

use crate::harness::{GPU, Suite, Variant, scaled};
use crate::scene::{Scene, diagonal};

pub fn register(suite: &mut Suite) {
    suite.gpu(every_share_of_a_shell_finds_what_the_cpu_does);
    suite.dtypes(a_batch_with_a_large_system_finds_what_the_cpu_does);
    suite.dtypes(a_batch_of_molecules_finds_what_the_cpu_does);
    suite.gpu(a_dense_system_finds_what_the_cpu_does);
    suite.gpu(a_box_around_the_origin_finds_what_the_cpu_does);
    suite.gpu(much_padding_reaches_every_slot);
    suite.dtypes(inactive_atoms_far_from_the_origin_have_no_pairs);
    suite.gpu(large_many_atoms_in_a_tiny_cell_stop_at_the_pair_limit);
}

/// The numbers of every pair, by `(i, j)`. No two atoms may pair in several images.
fn by_atoms(list: &NeighborPairs) -> Tensor {
    let (outputs, count) = (list.outputs().unwrap(), list.count().unwrap().int64_value(&[]));
    let (pairs, distances) = (outputs.pairs.tr(), outputs.distances.unsqueeze(1));
    let columns = [&pairs, outputs.shifts.as_ref().unwrap(), &outputs.deltas, &distances];
    let columns = columns.map(|column| column.narrow(0, 0, count).to(GPU).to_kind(Kind::Double));
    let table = Tensor::cat(&columns, 1);
    let keys = table.select(1, 0) * (1 << 20) + table.select(1, 1);
    table.index_select(0, &keys.argsort(0, false))
}

/// A liquid with a clump across a corner of its cell, and a few atoms outside the cell. The clump
/// has more hits than a warp holds.
fn clumped(atoms: usize) -> Scene {
    let (mut scene, mut rng) = (Scene::liquid(atoms, 3), Rng::with_seed(4));
    let side = scene.cells[0][0][0];
    for position in &mut scene.positions[..scaled(2000, 200)] {
        *position = position.map(|_| rng.f64() * 2.0 - 0.05);
    }
    for position in scene.positions.iter_mut().step_by(997) {
        position[rng.usize(..3)] += side * f64::from(rng.i8(-3..=3));
    }
    Scene { cutoff: scaled(4, 2) as f64, ..scene }
}

/// The size decides how many warps share the shell of a tile, from eight down to one.
fn every_share_of_a_shell_finds_what_the_cpu_does() {
    let sizes = [3000, 6000, 20_000, 23_000, 50_000, 400_000];
    for (atoms, periodic) in sizes.into_iter().flat_map(|atoms| [(atoms, true), (atoms, false)]) {
        let scene = clumped(atoms).pbc([periodic; 3]);
        let choices = [
            (Kind::Float, Kind::Int, false),
            (Kind::Float, Kind::Int64, true),
            (Kind::Double, Kind::Int64, false),
            (Kind::Double, Kind::Int, true),
        ];
        for (kind, index_dtype, full) in choices.into_iter().take(scaled(4, 2)) {
            let exact = Options::new(scene.cutoff).shifts(true).index_dtype(index_dtype).full(full);
            let [cpu, gpu] =
                [Device::Cpu, GPU].map(|on| scene.tensors(Variant { kind, ..Variant::on(on) }));
            let expected = by_atoms(&cpu.search(&exact).unwrap());
            let required = expected.size()[0] as usize;
            let padded = exact.clone().capacity(required + 77);
            let ways = [padded, exact.clone()];
            for options in ways.iter().take(scaled(2, 1)) {
                let found = by_atoms(&gpu.search(options).unwrap());
                assert!(found.equal(&expected), "{atoms} atoms, {periodic}, {kind:?}: {options:?}");
            }
            let capacity = required / 2;
            let short = gpu.search(&exact.capacity(capacity)).unwrap();
            assert_eq!(short.count().unwrap_err(), Error::TooManyPairs { required, capacity });
            assert_poisoned(short);
        }
    }
}

/// No pair may be written after the poison.
fn assert_poisoned(failed: NeighborPairs) {
    let (outputs, status) = failed.defer_all();
    assert!(matches!(status.check(), Err(Error::TooManyPairs { .. })));
    for floats in [&outputs.deltas, &outputs.distances] {
        assert_eq!(floats.isnan().all().int64_value(&[]), 1);
    }
}

/// One large system takes all the others into bins, where several share a tile. A tiny cell makes
/// more warps share each tile.
fn a_batch_with_a_large_system_finds_what_the_cpu_does(variant: Variant) {
    let mut rng = Rng::with_seed(6);
    for (systems, has_tiny_cell) in [(6, true), (scaled(700, 20), false), (scaled(700, 20), true)] {
        let (mut scene, mut batch) = (Scene::new(&[], 4.0), Vec::new());
        for system in 0..systems {
            let atoms = if system == 2 { 1300 } else { rng.usize(1..20) };
            let mut own = Scene::liquid(atoms, system as u64);
            if system == 4 && has_tiny_cell {
                own = Scene::new(&[[0.1, 0.2, 0.3], [-3.0, 0.5, 7.0]], 4.0).cube(0.45);
            }
            own.positions[0][system % 3] -= 2.0 * own.cells[0][0][0];
            scene.positions.extend(own.positions);
            scene.cells.extend(own.cells);
            batch.resize(scene.positions.len(), system as i64);
        }
        let scene = scene.batch(&batch);
        let on_cpu = Variant { device: Device::Cpu, ..variant };
        for (full, min_cutoff) in [(false, 0.0), (true, 0.0), (true, 1.5)] {
            let chosen = |options: Options| options.full(full).min_cutoff(min_cutoff);
            let expected = scene.search(on_cpu, chosen).unwrap().sorted();
            let padded = |options| chosen(options).capacity(expected.len() + 9);
            for found in [scene.search(variant, chosen), scene.search(variant, padded)] {
                let found = found.unwrap();
                let system_of = |at: usize| scene.system_of(found.slots[at].pair.0);
                assert!((0..found.count).map(system_of).is_sorted(), "{systems} systems");
                assert!(found.sorted() == expected, "{systems} systems, full: {full}");
            }
            let short = chosen(variant.options(scene.cutoff)).capacity(expected.len() - 1);
            assert_poisoned(scene.tensors(variant).search(&short).unwrap());
        }
    }
}

/// A tile may hold several molecules, and in the larger batch a warp counts several tiles.
fn a_batch_of_molecules_finds_what_the_cpu_does(variant: Variant) {
    let mut rng = Rng::with_seed(7);
    let on_cpu = Variant { device: Device::Cpu, ..variant };
    for systems in [60, 2500].into_iter().take(scaled(2, 1)) {
        let (mut positions, mut batch) = (Vec::new(), Vec::new());
        for system in 0..systems {
            let atoms = if system == 9 { 512 } else { rng.usize(1..40) };
            positions.extend(Scene::liquid(atoms, system as u64).positions);
            batch.resize(positions.len(), 2 * system);
        }
        let mut scene = Scene::new(&positions, 4.0).batch(&batch);
        for full in [false, true] {
            let exact = |options: Options| options.full(full);
            let expected = scene.search(on_cpu, exact).unwrap().sorted();
            let padded = |options| exact(options).capacity(expected.len() + 9);
            for found in [scene.search(variant, exact), scene.search(variant, padded)] {
                let found = found.unwrap();
                let system_of = |at: usize| scene.system_of(found.slots[at].pair.0);
                assert!((0..found.count).map(system_of).is_sorted(), "{systems} systems");
                assert!(found.sorted() == expected, "{systems} systems, full: {full}");
            }
            let short = exact(variant.options(scene.cutoff)).capacity(expected.len() - 1);
            assert_poisoned(scene.tensors(variant).search(&short).unwrap());
        }
        scene.positions[1100][0] = f64::INFINITY;
        let error = scene.search(variant, |options| options.capacity(100)).unwrap_err();
        assert_eq!(error, Error::NonFinitePosition { atom: 1100 });
    }
}

/// Its bins are so full that the device halves them three or four times, and divides every tile.
fn a_dense_system_finds_what_the_cpu_does() {
    for (cutoff, full) in [(scaled(9, 6), true), (scaled(7, 8), false)] {
        let scene = Scene { cutoff: cutoff as f64, ..Scene::liquid(scaled(30_000, 4200), 8) };
        let exact = Options::new(scene.cutoff).shifts(true).full(full);
        let expected = by_atoms(&scene.tensors(Variant::on(Device::Cpu)).search(&exact).unwrap());
        let padded = exact.clone().capacity(expected.size()[0] as usize + 77);
        let tensors = scene.tensors(Variant::on(GPU));
        for options in [padded, exact.clone().sorted(true), exact] {
            assert!(by_atoms(&tensors.search(&options).unwrap()).equal(&expected), "{options:?}");
        }
    }
}

/// The GPU then starts its cell half a lap earlier. Some atoms lie on either cell's faces, and some
/// in other cells.
fn a_box_around_the_origin_finds_what_the_cpu_does() {
    let mut rng = Rng::with_seed(9);
    let cube = diagonal([64.0; 3]);
    let sheared = [[64.0, 0.0, 0.0], [20.0, 64.0, 0.0], [-12.0, 24.0, 64.0]];
    let unreduced = [[64.0, 0.0, 0.0], [128.0, 64.0, 0.0], [-64.0, 192.0, 64.0]];
    let cases = [
        (sheared, [true; 3], Kind::Float),
        (cube, [true; 3], Kind::Float),
        (cube, [true; 3], Kind::Double),
        (cube, [true, false, true], Kind::Float),
        (unreduced, [true; 3], Kind::Double),
    ];
    for (cell, pbc, kind) in cases.into_iter().take(scaled(5, 1)) {
        let positions = Vec::from_iter((0..33_000).map(|atom| {
            let mut fractions = [(); 3].map(|()| rng.f64() - 0.5);
            if atom % 7 == 0 {
                fractions[rng.usize(..3)] = f64::from(rng.i8(-5..=5)) / 2.0;
            }
            [0, 1, 2].map(|axis| (0..3).map(|row| fractions[row] * cell[row][axis]).sum())
        }));
        let scene = Scene::new(&positions, 2.5).cell(cell).pbc(pbc);
        let [cpu, gpu] =
            [Device::Cpu, GPU].map(|on| scene.tensors(Variant { kind, ..Variant::on(on) }));
        for (full, sorted) in [(false, false), (false, true), (true, true)] {
            let exact = Options::new(scene.cutoff).shifts(true).full(full).sorted(sorted);
            let expected = by_atoms(&cpu.search(&exact).unwrap());
            let padded = exact.capacity(expected.size()[0] as usize + 77);
            let found = by_atoms(&gpu.search(&padded).unwrap());
            assert!(found.equal(&expected), "{cell:?}, {pbc:?}, {kind:?}: {padded:?}");
        }
    }
}

/// A warp then fills longer runs. The outputs take the memory of a failed call's, which is NaN.
fn much_padding_reaches_every_slot() {
    let (variant, capacity) = (Variant::on(GPU), scaled(6_000_011, 1_500_011));
    let holds = |everywhere: Tensor| everywhere.all().int64_value(&[]) == 1;
    for (atoms, sorted) in [(300, false), (3000, false), (50_000, false), (3000, true)] {
        let mut scene = Scene::liquid(scaled(atoms, atoms.min(3000)), 2);
        let options = Options::new(5.0).shifts(true).sorted(sorted).capacity(capacity);
        let tensors = scene.tensors(variant);
        scene.positions[1][0] = f64::NAN;
        let (failed, status) = scene.tensors(variant).search(&options).unwrap().defer_all();
        assert_eq!(status.check(), Err(Error::NonFinitePosition { atom: 1 }));
        assert!(holds(failed.deltas.isnan()) && holds(failed.distances.isnan()), "{atoms} atoms");
        drop(failed);

        let list = tensors.search(&options).unwrap();
        let (outputs, count) = (list.outputs().unwrap(), list.count().unwrap().int64_value(&[]));
        let rest = |slots: &Tensor| slots.slice(0, count, None, 1);
        let delta = Tensor::from_slice(&[5.0, 0.0, 0.0]).to(variant.device);
        assert!(holds(rest(&outputs.pairs.get(0)).eq_tensor(&rest(&outputs.pairs.get(1)))));
        assert!(holds(rest(&outputs.deltas).eq_tensor(&delta)), "{atoms} atoms");
        assert!(holds(rest(&outputs.distances).eq(5.0)), "{atoms} atoms");
        assert!(holds(outputs.distances.narrow(0, 0, count).lt(5.0)), "{atoms} atoms");
    }
}

/// There float32 settles nothing. Now and then the one active atom looks where the others are kept.
fn inactive_atoms_far_from_the_origin_have_no_pairs(variant: Variant) {
    let mut tensors = Scene::new(&vec![[100_000.5, 0.5, 0.5]; 2000], 1.0).tensors(variant);
    let active = Tensor::arange(2000, (Kind::Int64, variant.device)).eq(0);
    for step in 0..scaled(300, 3) {
        let list = neighbor_pairs(&tensors.system().active(&active), &Options::new(1.0)).unwrap();
        assert_eq!(list.count().unwrap().int64_value(&[]), 0, "step {step}");
        tensors.positions += 1.0;
    }
}

/// As after a mistake of units. The furthest images hold no pair, and would take minutes to try.
fn large_many_atoms_in_a_tiny_cell_stop_at_the_pair_limit() {
    let positions = Scene::liquid(1_000_000, 5).positions;
    let tensors = Scene::new(&positions, 50.0).cube(1.0).tensors(Variant::on(GPU));
    let list = tensors.search(&Options::new(50.0).capacity(10)).unwrap();
    assert_eq!(list.tensors().unwrap_err(), Limit::Pairs.into());
}
