//! The CPU's order, and layouts that take its rarer paths.

use fastrand::Rng;
use tch::{Device, Kind, Tensor};
use tch_neighbors::{Error, NeighborList, Options, neighbor_pairs};

use crate::choice::Choice;
use crate::harness::{Suite, Variant};
use crate::properties::{random_cell, random_scene};
use crate::reference::{self, Pair};
use crate::scene::{Found, Scene, Slot, diagonal, round_to, values};

pub fn register(suite: &mut Suite) {
    suite.once(the_order_is_grouped_and_ignores_threads_and_capacity);
    suite.once(a_skin_gives_the_sorted_order_whatever_came_before);
    suite.once(every_number_is_the_formulas_bit_for_bit);
    suite.once(one_atom_with_half_a_million_images);
    suite.once(tiny_cells_keep_their_farthest_images);
    suite.once(rows_longer_than_a_round);
    suite.once(far_batch_indices_and_far_dimers);
    suite.once(a_cluster_anywhere_in_a_vast_box);
    suite.once(reverse_finds_each_mirror_on_any_threads);
    suite.once(reverse_stays_in_range_on_any_pairs);
}

fn single() -> Variant {
    Variant::on(Device::Cpu)
}

fn double() -> Variant {
    single().double()
}

fn on_threads<R>(threads: i32, work: impl FnOnce() -> R) -> R {
    let before = tch::get_num_threads();
    tch::set_num_threads(threads);
    let result = work();
    tch::set_num_threads(before);
    result
}

fn bits(slots: &[Slot]) -> Vec<(Pair, [u64; 3], u64)> {
    let bits = |slot: &Slot| (slot.pair, slot.delta.map(f64::to_bits), slot.distance.to_bits());
    slots.iter().map(bits).collect()
}

fn pairs_as_listed(found: &Found) -> Vec<Pair> {
    found.slots[..found.count].iter().map(|slot| slot.pair).collect()
}

/// Large and small systems, with gaps in the index, and enough atoms for every step to be shared.
fn ragged_batch() -> Scene {
    let mut scene = Scene::new(&[], 3.5).batch(&[]);
    for (system, atoms) in [3, 2600, 1, 40, 300, 7, 2100, 65].into_iter().enumerate() {
        let part = Scene::liquid(atoms, system as u64);
        scene.positions.extend(part.positions);
        scene.cells.extend([part.cells[0]; 2]);
        scene.pbc.extend([[system % 3 != 0, true, system != 6]; 2]);
        scene.batch.as_mut().unwrap().extend(vec![2 * system as i64; atoms]);
    }
    scene
}

fn the_order_is_grouped_and_ignores_threads_and_capacity() {
    let (mut rng, mut total) = (Rng::with_seed(1), 0);
    for round in 0..40 {
        let scene = if round < 12 { ragged_batch() } else { random_scene(&mut rng, 400) };
        let variant = if rng.bool() { single() } else { double() };
        let choice = Choice::random(&mut rng, &scene, round % 2 == 0);
        let (tensors, extras) = (scene.tensors(variant), choice.tensors(Device::Cpu, Device::Cpu));
        let search = |threads, options: &Options| {
            let list = on_threads(threads, || neighbor_pairs(&extras.system(&tensors), options));
            let found = Found::read(list.unwrap().outputs().unwrap());
            bits(&found.slots[..found.count])
        };
        let options = choice.options(variant, scene.cutoff);
        let first = search(1, &options);
        assert!(first.is_sorted_by_key(|((i, ..), ..)| scene.system_of(*i)), "{choice:?}");
        assert!(search(2, &options) == first, "{choice:?}");
        assert!(search(5, &options.capacity(first.len() + 3000)) == first, "{choice:?}");
        total += first.len();
    }
    assert!(total > 200_000, "{total}");
}

fn a_skin_gives_the_sorted_order_whatever_came_before() {
    let (mut scene, mut rng) = (ragged_batch(), Rng::with_seed(2));
    let options = Options::new(scene.cutoff).shifts(true).self_pairs(true);
    let mut list = NeighborList::with_skin(options, 1.0).unwrap();
    for threads in [1, 5, 2] {
        scene.positions.iter_mut().flatten().for_each(|x| *x += 0.05 * rng.f64());
        let tensors = scene.tensors(double());
        let read = |outputs: &_| Ok::<_, Error>(Found::read(outputs));
        let kept = on_threads(threads, || list.run(&tensors.system(), read)).unwrap();
        let fresh = scene.search(double(), |options| options.self_pairs(true)).unwrap();
        assert!(bits(&kept.slots[..kept.count]) == bits(&fresh.sorted()));
    }
    assert_eq!(list.rebuilds(), Ok(1));
}

fn every_number_is_the_formulas_bit_for_bit() {
    let (mut rng, mut total) = (Rng::with_seed(3), 0);
    for round in 0..80 {
        let variant = if round % 2 == 0 { single() } else { double() };
        let mut scene = random_scene(&mut rng, 60).rounded(variant.kind);
        // Shared coordinates give zeros, which have a sign.
        scene.positions.iter_mut().step_by(2).for_each(|position| position[round % 3] = -0.0);
        let round = |x| round_to(variant.kind, x);
        let by_formula = |&Slot { pair: pair @ (i, j, shift), .. }: &Slot| {
            let (cell, pbc) = scene.lattice_of(i);
            let delta = [0, 1, 2].map(|k| {
                let term = |a: usize| if pbc[a] { f64::from(shift[a]) * cell[a][k] } else { 0.0 };
                let unshifted = scene.positions[j][k] - scene.positions[i][k];
                round(unshifted + (term(0) + term(1) + term(2))) + 0.0
            });
            let [x, y, z] = delta.map(|x| round(x * x));
            Slot { pair, delta, distance: round(round(round(x + y) + z).sqrt()) }
        };
        let slots = scene.search(variant, |options| options.full(true)).unwrap().slots;
        assert_eq!(bits(&slots), bits(&slots.iter().map(by_formula).collect::<Vec<_>>()));
        total += slots.len();
    }
    assert!(total > 10_000, "{total}");
}

fn one_atom_with_half_a_million_images() {
    // Unreduced, so the images are not met in the order of their shifts.
    let scene =
        Scene::on_x(&[0.3], 50.0).cell([[1.0, 0.0, 0.0], [2.0, 1.0, 0.0], [0.0, -1.0, 1.0]]);
    let found = scene.search(double(), |options| options.full(true).sorted(true)).unwrap();
    assert_eq!(found.count, 523_154);
    assert!(pairs_as_listed(&found).is_sorted());
    found.assert_sound(&scene, true);
}

/// Cells with few atoms, or over a thousand images, leave out those that are out of range as a whole.
fn tiny_cells_keep_their_farthest_images() {
    let mut rng = Rng::with_seed(9);
    for round in 0..120 {
        let (pbc, far) = [([true; 3], 7.0), ([true, false, true], 24.0)][round % 2];
        let (atoms, cutoff) =
            (1 + round / 2 % 6, if round < 24 { far } else { 0.5 + 2.0 * rng.f64() });
        let positions: Vec<_> =
            (0..atoms).map(|_| [(); 3].map(|()| 9.0 * rng.f64() - 4.0)).collect();
        let scene = Scene::new(&positions, cutoff).cell(random_cell(&mut rng, 1.0)).pbc(pbc);
        let (variant, full) = (if rng.bool() { single() } else { double() }, rng.bool());
        scene.search(variant, |options| options.full(full)).unwrap().assert_right(&scene, full);
    }
}

fn rows_longer_than_a_round() {
    let scene = Scene { cutoff: 45.0, ..Scene::liquid(40_000, 4) };
    let (centres, tensors) = ([5, 6, 39_999], scene.tensors(double()));
    let mask: Vec<_> = (0..40_000).map(|atom| centres.contains(&atom)).collect();
    let mask = Tensor::from_slice(&mask);
    let search = |options: Options| {
        let list =
            neighbor_pairs(&tensors.system().centers(&mask), &options.full(true).shifts(true));
        pairs_as_listed(&Found::read(list.unwrap().outputs().unwrap()))
    };
    let square = |&pair: &Pair| reference::delta(&scene, pair).map(|x| x * x).iter().sum::<f64>();
    let rows = centres.map(|i| {
        let images = |j| (0..27).map(move |at| (i, j, [at / 9 - 1, at / 3 % 3 - 1, at % 3 - 1]));
        let all = (0..40_000).flat_map(images).filter(|&pair| pair != (i, i, [0; 3]));
        all.filter(|pair| square(pair) < 45.0 * 45.0).collect::<Vec<_>>()
    });
    assert!(rows[0].len() > 30_000 && search(Options::new(45.0).sorted(true)) == rows.concat());
    let nearest = rows.map(|mut row| {
        row.sort_by_cached_key(|pair| square(pair).to_bits());
        row.truncate(9);
        row.sort_unstable();
        row
    });
    assert_eq!(search(Options::new(45.0).max_neighbors(9)), nearest.concat());

    let crowded = Scene { cutoff: 1.0, ..Scene::liquid(5, 5).cube(0.1) };
    for full in [false, true] {
        let unsorted = crowded.search(single(), |options| options.full(full)).unwrap();
        unsorted.assert_right(&crowded, full);
        let sorted = crowded.search(single(), |options| options.full(full).sorted(true)).unwrap();
        assert!(sorted.slots == unsorted.sorted());
    }
}

fn far_batch_indices_and_far_dimers() {
    let dimers = 3000;
    let expected: Vec<_> = (0..dimers).map(|dimer| (2 * dimer, 2 * dimer + 1, [0; 3])).collect();
    let spaced = |apart: f64, axis: usize| {
        let along =
            |atom: usize| (atom / 2) as f64 * apart + 0.75 * (atom % 2) as f64 - 9.0 * apart;
        let position = |atom| [0, 1, 2].map(|a| if a == axis { along(atom) } else { 0.0 });
        Scene::new(&(0..2 * dimers).map(position).collect::<Vec<_>>(), 1.0)
    };
    let batch: Vec<_> = (0..2 * dimers as i64).map(|atom| (atom / 2) << 16).collect();
    let found = spaced(0.0, 0).batch(&batch).search(single(), |options| options).unwrap();
    assert_eq!(pairs_as_listed(&found), expected);
    for (axis, bins) in [(0, 1u64 << 15), (2, 1 << 15), (1, 1 << 21), (2, 1 << 33)] {
        let scene = spaced(bins as f64 * (1.0 + 1.0 / 4096.0), axis);
        assert_eq!(scene.search(double(), |options| options).unwrap().pairs(), expected);
    }
}

fn a_cluster_anywhere_in_a_vast_box() {
    // Sixty-fourths, so that moving the atoms is exact.
    let mut cluster = Scene { cells: vec![], ..Scene::liquid(3000, 6) };
    cluster.positions.iter_mut().flatten().for_each(|x| *x = (*x * 64.0).floor() / 64.0 - 15.0);
    let unshifted = |found: Found| -> Vec<_> {
        found.sorted().iter().map(|slot| (slot.pair.0, slot.pair.1, slot.delta)).collect()
    };
    let expected = unshifted(cluster.search(double(), |options| options).unwrap());
    assert!(expected.len() > 50_000);
    let sheared = [[1e9, 0.0, 0.0], [3e9, 1e9, 0.0], [0.0, 2.5e8, 1e9]];
    for (cell, middle, is_wrapped) in [
        (diagonal([1e9; 3]), 3e8, false),
        (diagonal([1e9; 3]), 0.0, true),
        (diagonal([1e9; 3]), 5e8, false),
        (diagonal([1e12, 100.0, 1e12]), 5e11, true),
        (diagonal([1e30; 3]), 0.0, false),
        (sheared, 0.0, false),
        (sheared, -5e8, false),
    ] {
        let mut scene = cluster.clone().cell(cell);
        for position in &mut scene.positions {
            let wrap = |x: f64, side| if is_wrapped { x.rem_euclid(side) } else { x };
            *position = [0, 1, 2].map(|k| wrap(position[k] + middle, cell[k][k]));
        }
        let found = scene.search(double(), |options| options).unwrap();
        assert!(unshifted(found) == expected, "{cell:?} at {middle}");
        let mut list = NeighborList::with_skin(Options::new(5.0), 1.0).unwrap();
        for _ in 0..2 {
            let kept = list.compute(&scene.tensors(double()).system()).unwrap();
            assert_eq!(kept.count().unwrap().int64_value(&[]), expected.len() as i64);
        }
    }
}

fn reverse_finds_each_mirror_on_any_threads() {
    let thin_gas = Scene { cutoff: 1.2, ..Scene::liquid(30_000, 7) };
    let small_cell = Scene { cutoff: 20.0, ..Scene::liquid(6, 8) };
    for (scene, kind) in
        [(ragged_batch(), Kind::Int), (thin_gas, Kind::Int64), (small_cell, Kind::Int)]
    {
        let options = Options::new(scene.cutoff).full(true).sorted(true).shifts(true);
        let options = options.self_pairs(kind == Kind::Int).index_dtype(kind).capacity(120_000);
        let list = scene.tensors(single()).search(&options).unwrap();
        let pairs = pairs_as_listed(&Found::read(list.outputs().unwrap()));
        let mirrors =
            pairs.iter().map(|&pair| pairs.binary_search(&reference::mirror(pair)).unwrap());
        let expected: Vec<_> =
            mirrors.chain(pairs.len()..120_000).map(|slot| slot as i64).collect();
        for threads in [1, 7] {
            assert!(values::<i64>(&on_threads(threads, || list.reverse()).unwrap()) == expected);
        }
    }
}

fn reverse_stays_in_range_on_any_pairs() {
    let (mut rng, options) = (Rng::with_seed(9), Options::new(5.0).full(true).sorted(true));
    let list = Scene::liquid(400, 9).tensors(single()).search(&options).unwrap();
    let (mut outputs, status) = list.defer_all();
    status.check().unwrap();
    let mut mirrored = 0;
    for round in 0..300 {
        let slots = if round % 30 == 0 { 30_000 } else { rng.usize(..60) };
        let wild = [i64::MIN, -1, 1 << 40, i64::MAX];
        let mut index =
            || if rng.u8(..20) == 0 { rng.choice(wild).unwrap() } else { rng.i64(0..7) };
        let mut pairs: Vec<_> = (0..slots).map(|_| (index(), index())).collect();
        if rng.bool() {
            pairs.sort_unstable();
        }
        let (firsts, seconds): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
        outputs.pairs = Tensor::from_slice(&[firsts, seconds].concat()).view([2, slots as i64]);
        let reverse = values::<i64>(&on_threads(3, || outputs.reverse()).unwrap());
        assert_eq!(reverse.len(), slots);
        for (slot, other) in reverse.into_iter().enumerate().filter(|&(slot, to)| to != slot as i64)
        {
            assert_eq!(pairs[other as usize], (pairs[slot].1, pairs[slot].0));
            mirrored += 1;
        }
    }
    assert!(mirrored > 300, "{mirrored}");
}
