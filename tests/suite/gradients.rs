//! Derivatives with respect to positions and cell.

use tch::{Device, Kind, Tensor};
use tch_neighbors::{CudaGraph, Error, Options};

use crate::harness::{GPU, Suite, Variant, scaled};
use crate::scene::{Scene, Tensors, values};

pub fn register(suite: &mut Suite) {
    suite.devices(two_derivatives_match_finite_differences);
    suite.variants(stress_of_one_pair);
    suite.variants(coincident_atoms_have_finite_derivatives);
    suite.variants(padding_contributes_nothing);
    suite.variants(a_failure_makes_the_backward_nan);
    suite.variants(a_long_backward_matches_indexing);
    suite.devices(gradients_come_back_in_the_form_of_their_inputs);
    suite.gpu(forward_and_backward_replay_in_one_graph);
}

pub fn differentiable(tensors: Tensors) -> Tensors {
    let leaf = |tensor: &Tensor| tensor.detach().set_requires_grad(true);
    Tensors {
        positions: leaf(&tensors.positions),
        cell: tensors.cell.as_ref().map(leaf),
        ..tensors
    }
}

pub fn gradients(value: &Tensor, tensors: &Tensors, create_graph: bool) -> Vec<Tensor> {
    let inputs: Vec<_> = [&tensors.positions].into_iter().chain(&tensors.cell).collect();
    Tensor::run_backward(&[value], &inputs, true, create_graph)
}

/// Nonlinear in deltas and in distances, and smooth at the cutoff.
pub fn energy(deltas: &Tensor, distances: &Tensor, cutoff: f64) -> Tensor {
    let envelope = (cutoff - distances).pow_tensor_scalar(3);
    let angular = (deltas.select(1, 0) * deltas.select(1, 1) + deltas.select(1, 2)).sin();
    (envelope * (angular + 2.0)).sum(None)
}

fn energy_of(tensors: &Tensors, options: &Options, cutoff: f64) -> Tensor {
    let (_, deltas, distances) = tensors.search(options).unwrap().tensors().unwrap();
    energy(&deltas, &distances, cutoff)
}

pub fn assert_close(found: &Tensor, expected: &Tensor, tolerance: f64) {
    assert_eq!(found.size(), expected.size());
    let scale = expected.abs().max().double_value(&[]);
    let error = (found.to(Device::Cpu) - expected.to(Device::Cpu)).abs().max().double_value(&[]);
    assert!(error <= tolerance * scale && scale > 0.0, "off by {error} in {scale}");
}

fn finite_differences(value: impl Fn() -> f64, input: &Tensor) -> Tensor {
    let flat = input.detach().view([-1]);
    let slope = |at: i64| {
        let (mut entry, middle) = (flat.get(at), flat.double_value(&[at]));
        let [above, below, _] = [1e-6, -1e-6, 0.0].map(|step| {
            drop(entry.fill_(middle + step));
            value()
        });
        (above - below) / 2e-6
    };
    Tensor::from_slice(&(0..flat.numel() as i64).map(slope).collect::<Vec<_>>()).view_as(input)
}

fn two_derivatives_match_finite_differences(variant: Variant) {
    let small = [[1.9, 0.1, 0.0], [0.4, 2.2, 0.2], [-0.3, 0.5, 2.6]];
    let single = Scene { cutoff: 3.0, ..Scene::liquid(3, 1).cell(small) };
    let batched = Scene {
        cells: vec![small, small, small.map(|row| row.map(|x| 1.2 * x))],
        pbc: vec![[true; 3], [true; 3], [true, false, true]],
        ..single.clone().batch(&[0, 2, 2])
    };
    let exact = variant.options(3.0);
    let padded = exact.clone().full(true).index_dtype(Kind::Int).capacity(300);
    let runs = [(&batched, &padded), (&batched, &exact), (&single, &padded), (&single, &exact)];
    for (scene, options) in runs.into_iter().take(scaled(4, 1)) {
        let tensors = differentiable(scene.tensors(variant.double()));
        let energy = || energy_of(&tensors, options, 3.0);
        let force_loss = || {
            let first = gradients(&energy(), &tensors, true);
            first[0].square().sum(None) + (&first[1] * 0.1).sin().sum(None)
        };
        for value in [&energy as &dyn Fn() -> Tensor, &force_loss] {
            let inputs = [&tensors.positions, tensors.cell.as_ref().unwrap()];
            for (found, input) in gradients(&value(), &tensors, false).iter().zip(inputs) {
                assert_close(found, &finite_differences(|| value().double_value(&[]), input), 1e-6);
            }
        }
    }
}

fn stress_of_one_pair(variant: Variant) {
    let plain = Scene::on_x(&[0.5, 9.5], 2.0).cube(10.0).tensors(variant);
    let distance = |tensors: &Tensors| {
        let list = tensors.search(&variant.options(2.0)).unwrap();
        assert!(list.shifts().unwrap().is_none());
        list.tensors().unwrap().2.sum(None)
    };
    let strain = Tensor::ones([], (variant.kind, variant.device)).set_requires_grad(true);
    let cell = plain.cell.as_ref().map(|cell| cell * &strain);
    let strained = Tensors { positions: &plain.positions * &strain, cell, pbc: None, batch: None };
    distance(&strained).backward();
    assert_eq!(strain.grad().double_value(&[]), 1.0);

    let tensors = differentiable(plain);
    let found = gradients(&distance(&tensors), &tensors, false);
    assert_eq!(values::<f64>(&found[0]), [1.0, 0.0, 0.0, -1.0, 0.0, 0.0]);
    assert_eq!(values::<f64>(&found[1]), [1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]);
}

fn coincident_atoms_have_finite_derivatives(variant: Variant) {
    let tensors = differentiable(Scene::on_x(&[1.0, 1.0], 2.0).tensors(variant));
    let distances = tensors.search(&variant.options(2.0)).unwrap().tensors().unwrap().2;
    let first = gradients(&distances.square().sum(None), &tensors, true).remove(0);
    let second = gradients(&(first.get(0) + 1.0).square().sum(None), &tensors, false).remove(0);
    assert_eq!(values::<f64>(&first), [0.0; 6]);
    assert!(values::<f64>(&second).iter().all(|x| x.is_finite()));
}

fn padding_contributes_nothing(variant: Variant) {
    let tensors = differentiable(Scene::on_x(&[0.5, 9.5], 2.0).cube(10.0).tensors(variant));
    let [exact, padded] = [1, 9].map(|capacity| {
        let distances =
            tensors.search(&variant.options(2.0).capacity(capacity)).unwrap().tensors().unwrap().2;
        // Its slope is infinite at the cutoff, where the padding sits.
        let first = gradients(&(2.0f64 - distances).sqrt().sum(None), &tensors, true);
        let second = gradients(&first[0].square().sum(None), &tensors, false);
        first.iter().chain(&second).map(values::<f64>).collect::<Vec<_>>()
    });
    assert_eq!(padded, exact);
}

fn a_failure_makes_the_backward_nan(variant: Variant) {
    let overflowing = Scene::liquid(3, 1);
    let bad_batch =
        Scene { cells: vec![overflowing.cells[0]; 2], ..overflowing.clone().batch(&[0, 9, -4]) };
    for scene in [overflowing, bad_batch] {
        let tensors = differentiable(scene.tensors(variant));
        let ((_, deltas, _), status) =
            tensors.search(&variant.options(5.0).capacity(2)).unwrap().defer();
        let first =
            gradients(&deltas.nan_to_num(0.0, None, None).square().sum(None), &tensors, true);
        let second = gradients(&(first[0].sum(None) + first[1].sum(None)), &tensors, false);
        assert!(first.iter().chain(&second).flat_map(values::<f64>).all(f64::is_nan));
        assert!(status.check().is_err());
    }
}

fn a_long_backward_matches_indexing(variant: Variant) {
    let single = Scene::liquid(1200, 2);
    let batch: Vec<_> = (0..1200).map(|atom| atom / 200).collect();
    for scene in [Scene { cells: vec![single.cells[0]; 6], ..single.clone().batch(&batch) }, single]
    {
        let tensors = differentiable(scene.tensors(variant));
        let list = tensors.search(&variant.options(5.0).shifts(true)).unwrap();
        let (pairs, deltas, distances) = list.tensors().unwrap();
        let (i, j, cell) = (pairs.get(0), pairs.get(1), tensors.cell.as_ref().unwrap());
        let cells = tensors
            .batch
            .as_ref()
            .map_or(cell.unsqueeze(0), |b| cell.index_select(0, &b.index_select(0, &i)));
        let offsets =
            (list.shifts().unwrap().unwrap().unsqueeze(2) * cells).sum_dim_intlist(1, false, None);
        let indexed =
            tensors.positions.index_select(0, &j) - tensors.positions.index_select(0, &i) + offsets;
        let lengths = indexed.square().sum_dim_intlist(1, false, None).sqrt();
        let expected = gradients(&energy(&indexed, &lengths, 5.0), &tensors, false);
        for (found, expected) in
            gradients(&energy(&deltas, &distances, 5.0), &tensors, false).iter().zip(&expected)
        {
            assert_close(found, expected, if variant.kind == Kind::Float { 1e-3 } else { 1e-11 });
        }
    }
}

fn gradients_come_back_in_the_form_of_their_inputs(variant: Variant) {
    let plain =
        Scene::on_x(&[0.5, 9.5], 2.0).cube(10.0).tensors(variant.double()).with_host_lattice();
    let tensors =
        differentiable(Tensors { positions: plain.positions.to_kind(Kind::BFloat16), ..plain });
    let found = gradients(&energy_of(&tensors, &Options::new(2.0), 2.0), &tensors, false);
    let forms = found.iter().map(|tensor| (tensor.kind(), tensor.device(), tensor.size()));
    let expected =
        [(Kind::BFloat16, variant.device, vec![2, 3]), (Kind::Double, Device::Cpu, vec![3, 3])];
    assert_eq!(forms.collect::<Vec<_>>(), expected);
    assert!(!tch::no_grad(|| energy_of(&tensors, &Options::new(2.0), 2.0)).requires_grad());
}

fn forward_and_backward_replay_in_one_graph() {
    let on_gpu = |seed| differentiable(Scene::liquid(500, seed).tensors(Variant::on(GPU).double()));
    let (tensors, options) = (on_gpu(1), Options::new(5.0).capacity(15_000));
    let step = |tensors: &Tensors| gradients(&energy_of(tensors, &options, 5.0), tensors, false);
    let (mut graph, replayed) = CudaGraph::capture(GPU, || Ok::<_, Error>(step(&tensors))).unwrap();
    for moved in [on_gpu(2), on_gpu(3)] {
        tensors.positions.detach().copy_(&moved.positions.detach());
        graph.replay().unwrap();
        graph.check().unwrap();
        replayed
            .iter()
            .zip(step(&moved))
            .for_each(|(found, eager)| assert_close(found, &eager, 1e-11));
    }
}
