//! Each atom's nearest, against brute force, with and without a cutoff.

use fastrand::Rng;
use tch::{Device, Kind, Tensor};
use tch_neighbors::{
    Algorithm, CudaGraph, Error, Limit, NeighborList, Options, Symmetrize, neighbor_matrix,
    neighbor_pairs,
};

use crate::clouds::Cloud;
use crate::harness::{GPU, Suite, Variant, scaled};
use crate::reference::{Cap, mirror};
use crate::scene::{Cell, Found, Scene, Slot, diagonal, round_to, values};

const INFINITY: f64 = f64::INFINITY;

pub fn register(suite: &mut Suite) {
    suite.dtypes(every_cloud_matches_brute_force);
    suite.dtypes(symmetric_lists_match_brute_force_and_have_a_reverse);
    suite.dtypes(large_clouds_match_brute_force_in_sampled_rows);
    suite.dtypes(long_rows_and_many_images_match_brute_force);
    suite.dtypes(an_infinite_cutoff_is_the_largest);
    suite.dtypes(ties_keep_whole_shells_in_every_cell_of_copper);
    suite.devices(limits_apply_to_the_radius_that_is_needed);
    suite.devices(an_atom_without_partners_has_an_empty_row);
    suite.devices(faults_are_those_of_a_plain_search);
    suite.devices(a_list_grows_to_hold_symmetric_shells);
    suite.once(large_duplicates_cost_no_more_than_distinct_points);
    suite.gpu(replays_follow_the_density);
    suite.gpu(a_leaf_at_a_time_finds_what_the_cpu_does);
}

/// Of a scene that is rounded to `kind`.
fn rows(scene: &Scene, kind: Kind, cap: Cap, atoms: impl Iterator<Item = usize>) -> Vec<Slot> {
    cap.applied(atoms.flat_map(|i| cap.candidates(scene, kind, i, |_| true)).collect())
}

fn expected(scene: &Scene, kind: Kind, cap: Cap) -> Vec<Slot> {
    rows(&scene.rounded(kind), kind, cap, 0..scene.positions.len())
}

fn search(scene: &Scene, variant: Variant, cap: Cap) -> Found {
    scene.search(variant, |options| cap.onto(options.full(true))).unwrap()
}

fn nearest(most: usize) -> Cap {
    Cap { most: Some(most), ..Cap::default() }
}

/// As a list of exact size and with padding, and as a matrix.
fn assert_every_format(scene: &Scene, variant: Variant, cap: Cap, cloud: Cloud) {
    let (expected, case) = (expected(scene, variant.kind, cap), (cloud, cap, scene));
    search(scene, variant, cap).assert_is(&expected, case);

    let (tensors, atoms) = (scene.tensors(variant), scene.positions.len());
    let options = cap.onto(variant.options(scene.cutoff).full(true).shifts(true));
    let starts: Vec<_> =
        (0..=atoms).map(|i| expected.partition_point(|s| s.pair.0 < i) as i64).collect();
    // Ties may need room before the list is made symmetric.
    let spare = if cap.symmetrize.is_some() && cap.ties.is_some() { atoms * atoms } else { 3 };
    let padded = options.clone().sorted(true).index_dtype(Kind::Int);
    let list = tensors.search(&padded.capacity(expected.len() + spare)).unwrap();
    let found = Found::read(list.outputs().unwrap());
    found.assert_is(&expected, case);
    let is_padding = |slot: &Slot| {
        *slot == Slot::padding(slot.pair.0.min(atoms - 1), scene.cutoff, variant.kind)
    };
    assert!(found.slots[found.count..].iter().all(is_padding));
    assert_eq!(values::<i64>(&list.offsets().unwrap().unwrap()), starts);

    let matrix = neighbor_matrix(&tensors.system(), &options, None).unwrap();
    let (matrix, lengths) =
        (matrix.outputs().unwrap(), starts.windows(2).map(|ends| ends[1] - ends[0]));
    assert!(values::<i64>(&matrix.counts).into_iter().eq(lengths));
    let neighbors = values::<i64>(&matrix.neighbors.masked_select(&matrix.mask().unwrap()));
    assert!(neighbors.into_iter().eq(expected.iter().map(|slot| slot.pair.1 as i64)));
}

pub fn random_cap(rng: &mut Rng, side: f64) -> Cap {
    let ties = rng.choice([None, None, Some(0.0), Some(0.01 * side)]).unwrap();
    Cap { ties, ..nearest(rng.choice([1, 2, 5, 16, 33, 70]).unwrap()) }
}

fn every_cloud_matches_brute_force(variant: Variant) {
    let mut rng = Rng::with_seed(41);
    let algorithms = [Algorithm::Auto, Algorithm::CellList].into_iter().cycle();
    for (cloud, algorithm) in Cloud::ALL.into_iter().cycle().zip(algorithms).take(scaled(105, 7)) {
        let variant = Variant { algorithm, ..variant };
        let (mut scene, side) = cloud.scene(&mut rng, scaled(400, 100));
        scene.cutoff = side * rng.choice([INFINITY, INFINITY, 0.2, 30.0]).unwrap();
        assert_every_format(&scene, variant, random_cap(&mut rng, side), cloud);
    }
}

fn symmetric_lists_match_brute_force_and_have_a_reverse(variant: Variant) {
    let mut rng = Rng::with_seed(42);
    let ways = [Symmetrize::Union, Symmetrize::Mutual].into_iter().cycle();
    for (cloud, how) in Cloud::ALL.into_iter().cycle().zip(ways).take(scaled(42, 6)) {
        let (scene, side) = cloud.scene(&mut rng, scaled(150, 60));
        let cap = Cap { symmetrize: Some(how), ..random_cap(&mut rng, side) };
        assert_every_format(&scene, variant, cap, cloud);

        let (tensors, options) =
            (scene.tensors(variant), cap.onto(Options::new(INFINITY).full(true)));
        let list = tensors.search(&options.clone().shifts(true)).unwrap();
        let found = Found::read(list.outputs().unwrap());
        for (slot, reverse) in values::<i64>(&list.reverse().unwrap()).into_iter().enumerate() {
            assert_eq!(found.slots[reverse as usize].pair, mirror(found.slots[slot].pair));
        }
        if cap.ties.is_none() && found.count > 1 {
            let (outputs, status) = tensors.search(&options.capacity(1)).unwrap().defer_all();
            assert_eq!(
                status.check(),
                Err(Error::TooManyPairs { required: found.count, capacity: 1 })
            );
            Found::read(&outputs).assert_poisoned(scene.positions.len());
        }
    }
}

fn large_clouds_match_brute_force_in_sampled_rows(variant: Variant) {
    let (mut rng, atoms) = (Rng::with_seed(43), scaled(20_000, 1500));
    for (cloud, periodic) in
        Cloud::ALL.into_iter().flat_map(|cloud| [(cloud, false), (cloud, true)])
    {
        let scene =
            Scene::new(&cloud.points(&mut rng, atoms, if periodic { 1e3 } else { 1e9 }), INFINITY);
        let scene = if periodic { scene.cube(1.0) } else { scene }.rounded(variant.kind);
        let mut found = search(&scene, variant, nearest(16));
        assert_eq!(found.count, 16 * atoms, "{cloud:?}");
        let is_sampled =
            |&i: &usize| i % 997 == 0 || scene.positions[i].iter().any(|x| x.abs() > 2.0);
        found.slots.retain(|slot| is_sampled(&slot.pair.0));
        found.count = found.slots.len();
        let expected = rows(&scene, variant.kind, nearest(16), (0..atoms).filter(is_sampled));
        found.assert_is(&expected, (cloud, periodic));
    }
}

/// Systems that are large enough for the GPU's short cut, and too large for brute force.
fn a_leaf_at_a_time_finds_what_the_cpu_does() {
    let mut rng = Rng::with_seed(47);
    for cloud in Cloud::ALL.into_iter().cycle().take(scaled(70, 4)) {
        let (mut scene, side) = cloud.scene(&mut rng, scaled(4000, 500));
        scene.cutoff = side * rng.choice([INFINITY, INFINITY, 0.1, 0.2]).unwrap();
        let (most, own) = (rng.choice([1, 3, 12, 20, 31, 32]).unwrap(), rng.u8(..4) == 0);
        let kind = rng.choice([Kind::Float, Kind::Double]).unwrap();
        let [cpu, gpu] = [Device::Cpu, GPU].map(|device| {
            let variant = Variant { device, kind, algorithm: Algorithm::CellList };
            scene.search(variant, |all| all.full(true).max_neighbors(most).self_pairs(own)).unwrap()
        });
        gpu.assert_is(&cpu.slots, (cloud, most, own, kind, &scene.cells, &scene.pbc));
    }
}

fn long_rows_and_many_images_match_brute_force(variant: Variant) {
    let mut rng = Rng::with_seed(44);
    let mut liquid = |atoms| Scene::new(&Cloud::Liquid.points(&mut rng, atoms, 0.0), INFINITY);
    for (scene, most) in [
        (liquid(scaled(900, 150)), scaled(512, 130)),
        (liquid(2).cube(1.0), scaled(4096, 300)),
        (Scene { cutoff: 14.0, ..liquid(8).cube(1.0) }, 12),
        (liquid(20).cell(diagonal([0.01, 1.0, 300.0])), 40),
        (liquid(3).cube(1.0).pbc([false, true, false]), 200),
        (liquid(5), 4096),
    ] {
        search(&scene, variant, nearest(most))
            .assert_is(&expected(&scene, variant.kind, nearest(most)), (most, &scene));
    }
}

fn an_infinite_cutoff_is_the_largest(variant: Variant) {
    let options = variant.options(INFINITY).full(true).max_neighbors(1).capacity(4);
    let list =
        Scene::on_x(&[0.0, 1.0, 500.0, 3e15], INFINITY).tensors(variant).search(&options).unwrap();
    let distances = values::<f64>(&list.tensors().unwrap().2);
    assert_eq!(distances, [1.0, 1.0, 499.0, round_to(variant.kind, 1e15)]);
    assert_eq!(values::<bool>(&list.mask().unwrap()), [true, true, true, false]);
}

fn ties_keep_whole_shells_in_every_cell_of_copper(variant: Variant) {
    let lone = Scene::on_x(&[0.0], 3.5).cube(3.0);
    assert_eq!(search(&lone, variant, Cap { ties: Some(0.0), ..nearest(4) }).count, 6);

    let (side, half) = (3.615, 3.615 / 2.0);
    let primitive: Cell = [[0.0, half, half], [half, 0.0, half], [half, half, 0.0]];
    let cubic = [[0.0; 3], primitive[0], primitive[1], primitive[2]];
    let doubled = [cubic, cubic.map(|[x, y, z]| [x + side, y, z])].concat();
    for scene in [
        Scene::new(&cubic[..1], INFINITY).cell(primitive),
        Scene::new(&cubic, INFINITY).cube(side),
        Scene::new(&doubled, INFINITY).cell(diagonal([2.0 * side, side, side])),
    ] {
        for (most, shells) in [(4, 12), (12, 12), (13, 18), (20, 42), (50, 54)] {
            let tensors = scene.tensors(variant);
            let positions = tensors.positions.set_requires_grad(true);
            let options = Options::new(INFINITY).full(true).max_neighbors(most).tie_tolerance(1e-3);
            let (pairs, _, distances) = tensors.search(&options).unwrap().tensors().unwrap();
            let lengths = values::<i64>(&pairs.get(0).bincount(None::<Tensor>, 0));
            assert_eq!(lengths, vec![shells; scene.positions.len()]);
            (-distances).exp().sum(variant.kind).backward();
            assert!(positions.grad().abs().max().double_value(&[]) < 1e-5);
        }
    }
}

fn limits_apply_to_the_radius_that_is_needed(variant: Variant) {
    let small_cell = Scene::on_x(&[0.0], 1.0).cube(1e-3);
    assert_eq!(small_cell.search(variant, |o| o).unwrap_err(), Limit::Images { system: 0 }.into());
    assert_eq!(search(&small_cell, variant, nearest(6)).count, 6);

    let mut scene = Scene::on_x(&[0.0, 0.0], INFINITY).batch(&[0, 1]);
    scene.cells = vec![diagonal([1e3; 3]), diagonal([0.1; 3])];
    let beyond = |options: Options| options.full(true).max_neighbors(1).min_cutoff(500.0);
    assert_eq!(scene.search(variant, beyond).unwrap_err(), Limit::Images { system: 1 }.into());
}

/// However far the search looked, it would meet only images of the atom's own group.
fn an_atom_without_partners_has_an_empty_row(variant: Variant) {
    let options = Options::new(INFINITY).full(true).max_neighbors(3);
    let groups = Tensor::from_slice(&[4, 4]).to(variant.device);
    for scene in [Scene::on_x(&[0.0, 1.0], INFINITY), Scene::on_x(&[0.0, 1.0], INFINITY).cube(3.0)]
    {
        let tensors = scene.tensors(variant);
        let list = neighbor_pairs(&tensors.system().groups(&groups), &options).unwrap();
        assert_eq!(list.count().unwrap().int64_value(&[]), 0);
    }
}

fn faults_are_those_of_a_plain_search(variant: Variant) {
    let line = |last: f64| Scene::on_x(&[0.0, 1.0, last], INFINITY);
    for (scene, fault) in [
        (line(f64::NAN).batch(&[1, 0, 0]), Error::InvalidBatch { atom: 1 }),
        (line(f64::NAN).cube(0.0), Error::InvalidCell { system: 0 }),
        (line(f64::NAN), Error::NonFinitePosition { atom: 2 }),
        (line(1e7).cube(3.0), Limit::DistanceFromCell { atom: 2 }.into()),
    ] {
        for symmetrize in [None, Some(Symmetrize::Union)] {
            let options = Cap { symmetrize, ..nearest(2) }.onto(Options::new(INFINITY).full(true));
            let tensors = scene.tensors(variant);
            assert_eq!(tensors.search(&options).unwrap_err(), fault);
            let (outputs, status) = tensors.search(&options.capacity(9)).unwrap().defer_all();
            assert_eq!(status.check(), Err(fault.clone()));
            Found::read(&outputs).assert_poisoned(3);
        }
    }
}

fn a_list_grows_to_hold_symmetric_shells(variant: Variant) {
    let cap = Cap { ties: Some(0.0), symmetrize: Some(Symmetrize::Union), ..nearest(1) };
    let scene =
        Scene::new(&Cloud::Grid.points(&mut Rng::with_seed(45), 64, 0.0), INFINITY).cube(1.0);
    let mut list = NeighborList::new(cap.onto(Options::new(INFINITY).full(true)).capacity(1));
    let count = list.run(&scene.tensors(variant).system(), |outputs| outputs.count()).unwrap();
    assert_eq!(count.int64_value(&[]), 6 * 64);
}

/// Comparing each with each would pass the limit on pairs examined.
fn large_duplicates_cost_no_more_than_distinct_points() {
    let scene = Scene::new(&vec![[0.25; 3]; 200_000], INFINITY);
    let found = search(&scene, Variant::on(tch::Device::Cpu), nearest(2));
    let neighbors = |row: &[Slot]| [row[0].pair.1, row[1].pair.1];
    assert_eq!(found.slots.chunks(2).map(neighbors).take(2).collect::<Vec<_>>(), [[1, 2], [0, 2]]);
    assert!(found.slots[4..].chunks(2).all(|row| neighbors(row) == [0, 1]));
}

fn replays_follow_the_density() {
    let (mut rng, variant, atoms) = (Rng::with_seed(46), Variant::on(GPU), scaled(1500, 200));
    for symmetrize in [None, Some(Symmetrize::Union), Some(Symmetrize::Mutual)] {
        let cap = Cap { symmetrize, ..nearest(8) };
        let options = cap.onto(Options::new(INFINITY).full(true).shifts(true)).capacity(16 * atoms);
        let mut tensors = Scene::liquid(atoms, 1).pbc([false; 3]).tensors(variant);
        let (mut graph, list) = CudaGraph::capture(GPU, || tensors.search(&options)).unwrap();
        for cloud in Cloud::ALL {
            let scene = Scene::new(&cloud.points(&mut rng, atoms, 1e9), INFINITY);
            tensors.positions.copy_(&scene.tensors(variant).positions);
            graph.replay().unwrap();
            Found::read(list.outputs().unwrap())
                .assert_is(&expected(&scene, variant.kind, cap), (cloud, cap));
        }
    }
}
