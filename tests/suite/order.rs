//! Every list is repeatable, and grouped by system.

use tch::{Kind, Tensor};
use tch_neighbors::{CudaGraph, Error, NeighborList, NeighborPairs, Options};

use crate::harness::{Deterministic, GPU, Suite, Variant, scaled};
use crate::scene::{Found, Scene, Tensors, values};

pub fn register(suite: &mut Suite) {
    suite.variants(every_run_gives_the_same_bytes);
    suite.variants(system_offsets_bound_each_system);
    suite.devices(the_deterministic_switch_gives_the_sorted_order);
    suite.devices(a_skin_gives_the_sorted_order);
    suite.devices(system_offsets_fail_safely);
    suite.gpu(system_offsets_replay_in_a_graph);
}

/// Periodic systems of very different sizes, one of them empty.
fn ragged() -> Scene {
    let (mut scene, mut batch) = (Scene::new(&[], 5.0), Vec::new());
    for (system, atoms) in [3, 24, 1, scaled(1500, 150), 0, 8, 65, 300, 2].into_iter().enumerate() {
        let liquid = Scene::liquid(atoms.max(1), system as u64);
        scene.positions.extend(&liquid.positions[..atoms]);
        scene.cells.extend(liquid.cells);
        batch.resize(scene.positions.len(), system as i64);
    }
    scene.batch(&batch)
}

fn scenes() -> [Scene; 6] {
    let molecules = Scene { cells: Vec::new(), ..ragged() };
    let few_molecules = Scene::liquid(90, 4).batch(&Vec::from_iter((0..90).map(|atom| atom / 30)));
    let [large, medium, small_box] =
        [scaled(10_000, 1300), 400, 8].map(|atoms| Scene::liquid(atoms, 1));
    [large, medium, small_box, ragged(), molecules, Scene { cells: Vec::new(), ..few_molecules }]
}

/// The outputs below the count, on their device.
fn bytes(list: &NeighborPairs) -> Tensor {
    let (outputs, count) = (list.outputs().unwrap(), list.count().unwrap().int64_value(&[]));
    let shifts = outputs.shifts.as_ref().unwrap();
    let columns = [&outputs.pairs.tr(), &outputs.deltas, &outputs.distances, shifts];
    let flat = |column: &Tensor| column.narrow(0, 0, count).reshape([-1]).view_dtype(Kind::Uint8);
    Tensor::cat(&columns.map(flat), 0)
}

fn every_run_gives_the_same_bytes(variant: Variant) {
    let runs = if variant.device == GPU { scaled(100, 2) } else { 2 };
    for (number, scene) in scenes().iter().enumerate() {
        let tensors = scene.tensors(variant);
        for full in [false, true] {
            let exact = variant.options(scene.cutoff).shifts(true).full(full);
            let first = tensors.search(&exact).unwrap();
            let (expected, count) = (bytes(&first), first.outputs().unwrap().distances.numel());
            let padded = |capacity| exact.clone().capacity(capacity);
            for options in [padded(count), padded(2 * count + 5000), exact.clone()] {
                for run in 0..runs {
                    let is_same = bytes(&tensors.search(&options).unwrap()).equal(&expected);
                    assert!(is_same, "run {run} of scene {number}: {options:?}");
                }
            }
        }
    }
}

fn system_offsets_bound_each_system(variant: Variant) {
    let room = scaled(150_000, 32_000);
    for (number, scene) in scenes().iter().enumerate().skip(2) {
        let (tensors, half) = (scene.tensors(variant), variant.options(scene.cutoff));
        let systems = scene.system_of(scene.positions.len() - 1) as usize + 2;
        for options in [
            half.clone(),
            half.clone().self_pairs(true).index_dtype(Kind::Int),
            half.clone().full(true).capacity(room),
            half.clone().full(true).self_pairs(true).min_cutoff(1.0).capacity(room),
            half.clone().sorted(true),
            half.clone().full(true).max_neighbors(3),
        ] {
            let list = tensors.search(&options).unwrap();
            let found = Found::read(list.outputs().unwrap());
            let of_slots =
                found.slots[..found.count].iter().map(|slot| scene.system_of(slot.pair.0));
            let of_slots = Vec::from_iter(of_slots);
            assert!(of_slots.is_sorted(), "scene {number}: {options:?}");
            let start = |system| of_slots.partition_point(|&other| other < system as i64) as i64;
            let offsets = values::<i64>(&list.system_offsets(systems).unwrap());
            assert_eq!(offsets, Vec::from_iter((0..=systems).map(start)));
        }
    }
}

fn the_deterministic_switch_gives_the_sorted_order(variant: Variant) {
    let (tensors, options) = (ragged().tensors(variant), Options::new(5.0).shifts(true));
    let sorted = tensors.search(&options.clone().sorted(true)).unwrap();
    let _switch = Deterministic::on();
    let list = tensors.search(&options).unwrap();
    assert!(bytes(&list).equal(&bytes(&sorted)));
    assert!(list.system_offsets(9).unwrap().equal(&sorted.system_offsets(9).unwrap()));
}

fn a_skin_gives_the_sorted_order(variant: Variant) {
    let (mut tensors, options) = (ragged().tensors(variant), Options::new(5.0).shifts(true));
    let mut list = NeighborList::with_skin(options.clone(), 1.0).unwrap();
    for _ in 0..4 {
        tensors.positions += 0.15;
        let kept = list.compute(&tensors.system()).unwrap();
        assert!(
            bytes(&kept).equal(&bytes(&tensors.search(&options.clone().sorted(true)).unwrap()))
        );
        assert!(kept.offsets().unwrap().is_none());
    }
}

fn two_dimers(variant: Variant) -> Tensors {
    Scene::on_x(&[0.0, 1.0, 0.0, 1.0], 1.5).batch(&[0, 0, 1, 1]).tensors(variant)
}

fn system_offsets_fail_safely(variant: Variant) {
    let (tensors, options) = (two_dimers(variant), Options::new(1.5).full(true));
    let failed = tensors.search(&options.clone().capacity(3)).unwrap();
    assert!(matches!(failed.system_offsets(2), Err(Error::TooManyPairs { .. })));
    assert_eq!(values::<i64>(&failed.defer_all().0.system_offsets(3).unwrap()), [0, 3, 3, 3]);

    let list = tensors.search(&options).unwrap();
    for systems in [0, usize::MAX] {
        let message = list.system_offsets(systems).unwrap_err().to_string();
        assert!(message.starts_with("systems:"), "{message}");
    }
}

fn system_offsets_replay_in_a_graph() {
    let tensors = two_dimers(Variant::on(GPU));
    let options = Options::new(1.5).full(true).capacity(8);
    let work = || {
        let (outputs, status) = tensors.search(&options)?.defer_all();
        Ok::<_, Error>((outputs.system_offsets(2)?, status))
    };
    let (mut graph, (offsets, status)) = CudaGraph::capture(GPU, work).unwrap();
    for (x, expected) in [(1.0, [0, 2, 4]), (9.0, [0, 0, 2])] {
        _ = tensors.positions.get(1).get(0).fill_(x);
        graph.replay().unwrap();
        status.check().unwrap();
        assert_eq!(values::<i64>(&offsets), expected);
    }
}
