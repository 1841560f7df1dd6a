//! The vectors of a given list.

use tch::{Kind, Tensor};
use tch_neighbors::{CudaGraph, Error, Options, System, pair_vectors};

use crate::gradients::{assert_close, differentiable, energy, gradients};
use crate::harness::{GPU, Suite, Variant};
use crate::scene::{Scene, Tensors, values};

pub fn register(suite: &mut Suite) {
    suite.dtypes(they_are_the_searchs_own_with_its_derivatives);
    suite.dtypes(an_index_out_of_range_gives_nan);
    suite.devices(wrong_arguments_are_named);
    suite.gpu(host_cells_replay_in_a_graph);
}

fn three_systems() -> Scene {
    let single = Scene::liquid(300, 2);
    let batch: Vec<_> = (0..300).map(|atom| atom / 100).collect();
    let scaled = |by: f64| single.cells[0].map(|row| row.map(|x| by * x));
    Scene { cells: [1.0, 0.9, 1.1].map(scaled).into(), ..single.clone().batch(&batch) }
}

fn listed(tensors: &Tensors) -> ((Tensor, Tensor, Tensor), Tensor) {
    let list = tensors.search(&Options::new(5.0).shifts(true)).unwrap();
    (list.tensors().unwrap(), list.shifts().unwrap().unwrap())
}

fn they_are_the_searchs_own_with_its_derivatives(variant: Variant) {
    for scene in [Scene::liquid(300, 1), three_systems()] {
        let tensors = differentiable(scene.tensors(variant));
        let ((pairs, deltas, distances), shifts) = listed(&tensors);
        let given = pair_vectors(&tensors.system(), &pairs, Some(&shifts)).unwrap();
        assert!(given.0.equal(&deltas) && given.1.equal(&distances));
        let [found, expected] = [given, (deltas, distances)].map(|(deltas, distances)| {
            let first = gradients(&energy(&deltas, &distances, 5.0), &tensors, true);
            let loss = first[0].square().sum(None) + first[1].sum(None);
            gradients(&loss, &tensors, false).into_iter().chain(first)
        });
        found.zip(expected).for_each(|(found, expected)| assert_close(&found, &expected, 1e-3));
    }
}

fn an_index_out_of_range_gives_nan(variant: Variant) {
    let tensors = differentiable(Scene::on_x(&[0.0, 1.0], 2.0).tensors(variant));
    let pairs = Tensor::from_slice2(&[[0, -1, 0, i64::MAX], [1, 0, 2, 1]]).to(variant.device);
    let (_, distances) = pair_vectors(&tensors.system(), &pairs, None).unwrap();
    let outer = distances.ones_like().set_requires_grad(true);
    let first = gradients(&distances.dot(&outer), &tensors, true).remove(0);
    assert!(values::<f64>(&first).into_iter().all(f64::is_nan));
    let second = Tensor::run_backward(&[first.get(1).get(0)], &[outer], false, false).remove(0);
    for slots in [distances, second].iter().map(values::<f64>) {
        assert!(slots[0] == 1.0 && slots[1..].iter().all(|x| x.is_nan()), "{slots:?}");
    }
}

fn wrong_arguments_are_named(variant: Variant) {
    let tensors = Scene::liquid(20, 1).tensors(variant);
    let ((pairs, ..), _) = listed(&tensors);
    let no_shifts = pair_vectors(&tensors.system(), &pairs, None);
    assert!(matches!(no_shifts, Err(Error::InvalidArgument { argument: "shifts", .. })));
    let floats = pair_vectors(&System::new(&tensors.positions), &pairs.to_kind(Kind::Float), None);
    assert!(matches!(floats, Err(Error::InvalidDtype { argument: "pairs", .. })));
}

fn host_cells_replay_in_a_graph() {
    let tensors = three_systems().tensors(Variant::on(GPU)).with_host_lattice();
    let ((pairs, ..), shifts) = listed(&tensors);
    let measure = || pair_vectors(&tensors.system(), &pairs, Some(&shifts));
    let (mut graph, (deltas, _)) = CudaGraph::capture(GPU, measure).unwrap();
    tensors.positions.detach().copy_(&(&tensors.positions * 1.01));
    graph.replay().unwrap();
    graph.check().unwrap();
    assert!(deltas.equal(&measure().unwrap().0));
}
