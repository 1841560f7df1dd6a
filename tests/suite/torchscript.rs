//! Models that Python saved. The files are never saved anew, so they prove that old models load.

use std::task::Poll;

use tch::{CModule, Device, IValue, TchError, Tensor};
use tch_neighbors::{CudaGraph, Error, NeighborStatus};

use crate::harness::{GPU, Suite, Variant};
use crate::scene::{Scene, Tensors};

const MODEL: &[u8] = include_bytes!("../../examples/torchscript_inference/model.pt");
/// `tn.scriptable.NeighborList(4.0, skin=0.5, capacity=2)`, scripted.
const LIST: &[u8] = include_bytes!("../data/list.pt");
/// Enough runs for TorchScript to profile the model and then optimise it.
const RUNS: usize = 5;

pub fn register(suite: &mut Suite) {
    suite.variants(a_saved_model_gives_known_forces);
    suite.devices(overflow_in_a_saved_model_raises);
    suite.devices(a_saved_list_keeps_its_skin_and_grows);
    suite.devices(the_host_can_watch_a_returned_status);
    suite.gpu(the_host_can_watch_a_status_under_replay);
}

fn load(mut file: &[u8], device: Device) -> CModule {
    tch_neighbors::register().unwrap();
    CModule::load_data_on_device(&mut file, device).unwrap()
}

fn positions_and_cell(atoms: &Tensors) -> [IValue; 2] {
    [&atoms.positions, atoms.cell.as_ref().unwrap()].map(|t| IValue::Tensor(t.shallow_clone()))
}

/// The energy, forces and status. A pair's energy is `2 * (1 - distance / 4)^2`.
fn run(
    model: &CModule,
    atoms: &Tensors,
    capacity: Option<i64>,
    check: bool,
) -> Result<(Tensor, Tensor, Tensor), TchError> {
    let [positions, cell] = positions_and_cell(atoms);
    let capacity = capacity.map_or(IValue::None, IValue::Int);
    model.forward_is(&[positions, cell, capacity, IValue::Bool(check)])?.try_into()
}

fn one_pair(variant: Variant) -> Tensors {
    Scene::on_x(&[0.5, 19.5, 10.0], 4.0).cube(20.0).tensors(variant)
}

fn three_pairs(variant: Variant) -> Tensors {
    Scene::on_x(&[0.0, 1.0, 2.0], 4.0).cube(20.0).tensors(variant)
}

fn assert_one_pair(energy: &Tensor, forces: &Tensor) {
    let expected = Tensor::from_slice2(&[[0.75, 0.0, 0.0], [-0.75, 0.0, 0.0], [0.0; 3]]);
    assert!((energy.double_value(&[]) - 1.125).abs() < 1e-6, "{energy}");
    assert!((forces.to(Device::Cpu) - expected).abs().max().double_value(&[]) < 1e-6, "{forces}");
}

const OVERFLOW: Error = Error::TooManyPairs { required: 3, capacity: 2 };

fn a_saved_model_gives_known_forces(variant: Variant) {
    let model = load(MODEL, variant.device);
    for capacity in [None, Some(8)].repeat(RUNS) {
        let (energy, forces, _) = run(&model, &one_pair(variant), capacity, true).unwrap();
        assert_one_pair(&energy, &forces);
    }
}

fn overflow_in_a_saved_model_raises(variant: Variant) {
    let model = load(MODEL, variant.device);
    for _ in 0..RUNS {
        let (energy, forces, _) = run(&model, &one_pair(variant), Some(2), true).unwrap();
        assert_one_pair(&energy, &forces);
        let error = run(&model, &three_pairs(variant), Some(2), true).unwrap_err();
        assert!(error.to_string().contains(&OVERFLOW.to_string()), "{error}");
    }
}

fn a_saved_list_keeps_its_skin_and_grows(variant: Variant) {
    let list = load(LIST, variant.device);
    let summed_distances = |atoms: Tensors| -> Result<f64, TchError> {
        let IValue::Tuple(mut found) = list.forward_is(&positions_and_cell(&atoms))? else {
            panic!("expected a tuple");
        };
        let distances = Tensor::try_from(found.swap_remove(2))?;
        Ok(distances.masked_select(&distances.ne(4.0)).sum(None).double_value(&[]))
    };
    for _ in 0..RUNS {
        assert_eq!(summed_distances(one_pair(variant)).unwrap(), 1.0);
    }
    assert_eq!(list.method_is::<IValue>("rebuilds", &[]).unwrap(), IValue::Int(1));
    let error = summed_distances(three_pairs(variant)).unwrap_err();
    assert!(error.to_string().contains(&OVERFLOW.to_string()), "{error}");
    assert_eq!(summed_distances(three_pairs(variant)).unwrap(), 4.0);
}

fn the_host_can_watch_a_returned_status(variant: Variant) {
    let model = load(MODEL, variant.device);
    let (energy, forces, status) = run(&model, &three_pairs(variant), Some(2), false).unwrap();
    let failed = status.copy();
    for tensor in [status.copy(), status.to(Device::Cpu), status] {
        assert_eq!(NeighborStatus::watch(&tensor).unwrap().check(), Err(OVERFLOW));
    }
    assert!(energy.double_value(&[]).is_nan() && forces.double_value(&[0, 0]).is_nan());
    let (.., mut status) = run(&model, &one_pair(variant), Some(2), false).unwrap();
    assert_eq!(NeighborStatus::watch(&status).unwrap().check(), Ok(()));
    status.copy_(&failed);
    assert_eq!(NeighborStatus::watch(&status).unwrap().check(), Err(OVERFLOW));
}

fn the_host_can_watch_a_status_under_replay() {
    let variant = Variant::on(GPU);
    let (model, mut atoms) = (load(MODEL, GPU), one_pair(variant));
    for _ in 0..RUNS {
        let (energy, forces, _) = run(&model, &atoms, Some(2), false).unwrap();
        assert_one_pair(&energy, &forces);
    }
    let (mut graph, (energy, forces, status)) =
        CudaGraph::capture(GPU, || run(&model, &atoms, Some(2), false).map_err(Error::from))
            .unwrap();
    let status = NeighborStatus::watch(&status).unwrap();
    assert_eq!(status.poll(), Poll::Pending);

    atoms.positions.copy_(&three_pairs(variant).positions);
    graph.replay().unwrap();
    assert_eq!(status.check(), Err(OVERFLOW));
    assert!(energy.double_value(&[]).is_nan());

    status.reset().unwrap();
    atoms.positions.copy_(&one_pair(variant).positions);
    graph.replay().unwrap();
    assert_eq!(status.check(), Ok(()));
    assert_one_pair(&energy, &forces);
}
