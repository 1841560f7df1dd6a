//! A `NeighborList` with a skin always gives what a fresh search gives.

use fastrand::Rng;
use tch::{Device, Kind, Tensor};
use tch_neighbors::{CudaGraph, Error, NeighborList, Options, System, neighbor_pairs};

use crate::choice::Choice;
use crate::harness::{GPU, Suite, Variant, scaled};
use crate::properties::random_scene;
use crate::scene::{Found, Scene, Slot, diagonal};

pub fn register(suite: &mut Suite) {
    suite.dtypes(wrapping_and_shrinking);
    suite.dtypes(small_changes_need_no_rebuild);
    suite.dtypes(a_long_walk_in_a_breathing_cell);
    suite.dtypes(any_input_may_change_between_calls);
    suite.devices(a_fault_is_reported_and_leaves_no_stale_bins);
    suite.gpu(the_device_decides_inside_a_graph);
}

fn with_skin(cutoff: f64, skin: f64) -> NeighborList {
    NeighborList::with_skin(Options::new(cutoff).full(true).shifts(true), skin).unwrap()
}

fn slots(list: &mut NeighborList, system: &System) -> Vec<Slot> {
    list.run(system, |outputs| Ok::<_, Error>(Found::read(outputs).sorted())).unwrap()
}

fn assert_fresh(list: &mut NeighborList, scene: &Scene, variant: Variant) -> Vec<Slot> {
    let found = slots(list, &scene.tensors(variant).system());
    assert!(
        found == scene.search(variant, |options| options.full(true)).unwrap().sorted(),
        "{scene:?}"
    );
    found
}

fn wrapping_and_shrinking(variant: Variant) {
    let mut list = with_skin(2.0, 0.5);
    for (x, distance) in [(9.95, 0.95), (0.05, 1.05)] {
        let found = assert_fresh(&mut list, &Scene::on_x(&[x, 9.0], 2.0).cube(10.0), variant);
        assert!((found[0].distance - distance).abs() < 1e-6);
    }
    assert_eq!(list.rebuilds(), Ok(1));

    let mut list = with_skin(5.0, 0.3);
    for (side, pairs) in [(1.8, 4), (1.66, 6)] {
        let scene = Scene::on_x(&[0.0], 5.0).cell(diagonal([side, 20.0, 20.0]));
        assert_eq!(assert_fresh(&mut list, &scene, variant).len(), pairs);
    }
    assert!(NeighborList::with_skin(Options::new(1.0), -1.0).is_err());
}

fn jiggle(scene: &mut Scene, rng: &mut Rng, step: f64) {
    scene.positions.iter_mut().flatten().for_each(|x| *x += step * (2.0 * rng.f64() - 1.0));
}

fn strain(scene: &mut Scene, by: impl Fn([f64; 3]) -> [f64; 3]) {
    let rows = scene.positions.iter_mut().chain(scene.cells.iter_mut().flatten());
    rows.for_each(|row| *row = by(*row));
}

fn small_changes_need_no_rebuild(variant: Variant) {
    let periodic = Scene::liquid(scaled(1400, 700), 1);
    for mut scene in [
        periodic.clone().pbc([true, false, true]),
        Scene { cells: vec![], ..periodic.clone() },
        periodic,
    ] {
        let (mut list, mut rng) = (with_skin(5.0, 1.0), Rng::with_seed(1));
        for _ in 0..scaled(5, 2) {
            assert_fresh(&mut list, &scene, variant);
            jiggle(&mut scene, &mut rng, 0.04);
            strain(&mut scene, |[x, y, z]| [0.998 * x + 0.001 * y, y, 1.001 * z]);
        }
        assert_eq!(list.rebuilds(), Ok(1));
        scene.positions[7][0] += 9.0;
        assert_fresh(&mut list, &scene, variant);
        assert_eq!(list.rebuilds(), Ok(2));
    }
}

fn a_long_walk_in_a_breathing_cell(variant: Variant) {
    let (mut scene, mut rng) = (Scene { cutoff: 2.5, ..Scene::liquid(200, 2) }, Rng::with_seed(2));
    let (mut list, steps) = (with_skin(2.5, 0.6), scaled(1000, 30));
    for step in 0..steps {
        jiggle(&mut scene, &mut rng, 0.06);
        strain(&mut scene, |row| row.map(|x| x * (1.0 + 0.004 * (step as f64 / 50.0).cos())));
        let side = scene.cells[0][0][0];
        scene.positions.iter_mut().flatten().for_each(|x| *x = x.rem_euclid(side));
        assert_fresh(&mut list, &scene, variant);
    }
    assert!(
        (1 + steps / 200..steps / 3).contains(&list.rebuilds().unwrap()),
        "{:?}",
        list.rebuilds()
    );
}

fn any_input_may_change_between_calls(variant: Variant) {
    let mut rng = Rng::with_seed(3);
    for _ in 0..scaled(40, 3) {
        let (mut scene, full) = (random_scene(&mut rng, 150), rng.bool());
        let options = Choice::random(&mut rng, &scene, full).options(variant, scene.cutoff);
        let mut list = NeighborList::with_skin(options.clone(), scene.cutoff * rng.f64()).unwrap();
        let mut extras =
            Choice::random(&mut rng, &scene, full).tensors(variant.device, Device::Cpu);
        for _ in 0..scaled(15, 6) {
            let (tensors, cutoff) = (scene.tensors(variant), scene.cutoff);
            let fresh = neighbor_pairs(&extras.system(&tensors), &options).unwrap();
            assert!(
                slots(&mut list, &extras.system(&tensors))
                    == Found::read(fresh.outputs().unwrap()).sorted()
            );
            match (rng.u8(..8), &mut scene.batch, scene.pbc.last_mut()) {
                (0, Some(batch), _) => {
                    let atom = rng.usize(..batch.len());
                    batch[atom] = batch[atom.saturating_sub(1)];
                }
                (1, _, Some(pbc)) => pbc[rng.usize(..3)] ^= true,
                (2, ..) => {
                    extras =
                        Choice::random(&mut rng, &scene, full).tensors(variant.device, Device::Cpu)
                }
                (3, ..) => strain(&mut scene, |[x, y, z]| [0.9 * x + 0.1 * z, 1.05 * y, z]),
                (4, ..) => {
                    scene.cells.iter_mut().for_each(|cell| cell[0] = cell[0].map(|x| 0.97 * x))
                }
                _ => jiggle(&mut scene, &mut rng, 0.05 * cutoff),
            }
        }
    }
}

fn a_fault_is_reported_and_leaves_no_stale_bins(variant: Variant) {
    let (scene, mut list) = (Scene::liquid(300, 4), with_skin(5.0, 1.0));
    let mut lost_atom = scene.clone();
    lost_atom.positions[5][1] = f64::NAN;
    let faults = [
        (lost_atom, Error::NonFinitePosition { atom: 5 }),
        (scene.clone().cube(0.0), Error::InvalidCell { system: 0 }),
    ];
    for (broken, error) in faults {
        assert_fresh(&mut list, &scene, variant);
        assert_eq!(
            list.compute(&broken.tensors(variant).system()).unwrap().status().check(),
            Err(error)
        );
    }
    assert_fresh(&mut list, &scene, variant);
    assert_fresh(&mut list, &Scene::liquid(200, 5), variant);
    assert_eq!(list.rebuilds(), Ok(6));
}

fn the_device_decides_inside_a_graph() {
    let (variant, mut rng) = (Variant::on(GPU), Rng::with_seed(6));
    let (mut scene, mut list) = (Scene::liquid(scaled(1400, 700), 6), with_skin(5.0, 1.0));
    let mut tensors = scene.tensors(variant);
    slots(&mut list, &tensors.system());
    let (mut graph, result) = CudaGraph::capture(GPU, || list.compute(&tensors.system())).unwrap();
    for (step, rebuilds) in [(0.05, 1), (3.0, 2), (0.05, 2)] {
        jiggle(&mut scene, &mut rng, step);
        tensors.positions.copy_(&scene.tensors(variant).positions);
        graph.replay().unwrap();
        let fresh = scene.search(variant, |options| options.full(true)).unwrap();
        assert!(Found::read(result.outputs().unwrap()).sorted() == fresh.sorted());
        assert_eq!(list.rebuilds(), Ok(rebuilds));
    }
    // The graph keeps the bins; otherwise these would take their memory.
    let expected = Found::read(result.outputs().unwrap()).sorted();
    drop(list);
    let poison = |_| Tensor::full([128], -1, (Kind::Int, GPU));
    let _others: Vec<_> = (0..scaled(20_000, 50)).map(poison).collect();
    graph.replay().unwrap();
    assert!(Found::read(result.outputs().unwrap()).sorted() == expected);
}
