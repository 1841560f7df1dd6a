//! What is accepted, and what is refused at the call.

use tch::{Device, Kind, Tensor};
use tch_neighbors::{DeviceChoice, Error, Limit, Options, System, neighbor_pairs};

use crate::harness::{GPU, Suite, Variant};
use crate::scene::{Found, Scene, Tensors};

pub fn register(suite: &mut Suite) {
    suite.devices(wrong_arguments_are_named);
    suite.devices(inputs_need_not_be_contiguous);
    suite.devices(half_types_run_in_float32);
    suite.devices(padding_is_spread_over_the_atoms);
    suite.gpu(tensors_on_the_wrong_device_are_named);
    suite.once(device_choices_parse);
}

fn refusal(system: System, options: &Options) -> String {
    match neighbor_pairs(&system, options).unwrap_err() {
        error @ (Error::InvalidArgument { .. } | Error::InvalidDtype { .. }) => error.to_string(),
        other => panic!("{other:?}"),
    }
}

fn wrong_arguments_are_named(Variant { device, .. }: Variant) {
    let zeros = |shape: &[i64], kind| Tensor::zeros(shape, (kind, device));
    let (positions, fine) = (zeros(&[4, 3], Kind::Float), Options::new(1.0));
    let system = System::new(&positions);
    let (cells, batch) = (zeros(&[2, 3, 3], Kind::Float), zeros(&[4], Kind::Int64));
    let starts = |system, options: &Options, start: &str| {
        let message = refusal(system, options);
        assert!(message.starts_with(start), "{message}");
    };

    let message = refusal(System::new(&zeros(&[4, 2], Kind::Float)), &fine);
    assert_eq!(message, "positions: expected shape [atoms, 3], got [4, 2]");
    for wrong in [
        zeros(&[4, 3], Kind::Int64),
        zeros(&[4, 3], Kind::ComplexFloat),
        zeros(&[1, 1, 4, 3], Kind::Float),
        positions.to_sparse_sparse_dim(2),
        Tensor::new(),
    ] {
        assert!(refusal(System::new(&wrong), &fine).starts_with("positions: expected"));
    }
    for cutoff in [0.0, -1.0, f64::NAN, f64::INFINITY, 1e-300] {
        starts(system, &Options::new(cutoff), "cutoff: expected");
    }
    starts(system, &fine.clone().capacity(usize::MAX), "capacity: expected");
    starts(system, &fine.clone().index_dtype(Kind::Float), "index_dtype: expected");
    starts(system.cell(&positions), &fine, "cell: expected shape");
    starts(system.pbc(true), &fine, "cell: expected a cell");
    starts(system.cell(&cells), &fine, "batch: expected a batch index");
    starts(system.batch(&positions), &fine, "batch: expected int64");
    let (short, three_rows) = (batch.narrow(0, 0, 3), zeros(&[3, 3], Kind::Bool));
    starts(system.batch(&short), &fine, "batch: expected shape [4], got [3]");
    starts(system.cell(&cells).batch(&batch).pbc(&batch), &fine, "pbc: expected bool");
    starts(system.cell(&cells).batch(&batch).pbc(&three_rows), &fine, "pbc: expected 2 rows");

    let crowd = zeros(&[1, 3], Kind::Float).expand([1 << 40, 3], false);
    assert_eq!(neighbor_pairs(&System::new(&crowd), &fine).unwrap_err(), Limit::Atoms.into());
}

fn tensors_on_the_wrong_device_are_named() {
    let on = |device| Scene::on_x(&[0.0], 1.0).cube(3.0).batch(&[0]).tensors(Variant::on(device));
    let (host, gpu, options) = (on(Device::Cpu), on(GPU), Options::new(1.0));
    assert_eq!(
        refusal(System::new(&gpu.positions).batch(&host.batch.unwrap()), &options),
        "batch: expected a tensor on cuda:0, beside the positions, got one on cpu"
    );
    let message = refusal(System::new(&host.positions).cell(&gpu.cell.unwrap()), &options);
    assert!(message.starts_with("cell: expected a tensor on cpu"));
}

fn found(tensors: &Tensors) -> Found {
    Found::read(tensors.search(&Options::new(5.0).shifts(true)).unwrap().outputs().unwrap())
}

fn inputs_need_not_be_contiguous(variant: Variant) {
    let cell = [[9.0, 0.0, 0.0], [2.0, 8.0, 0.0], [1.0, 3.0, 7.0]];
    let plain = Scene::liquid(6, 1).cell(cell).batch(&[0, 0, 0, 4, 4, 4]).tensors(variant);
    let transposed = |tensor: &Tensor| tensor.tr().contiguous().tr();
    let batch =
        plain.batch.as_ref().unwrap().to_kind(Kind::Int).repeat_interleave_self_int(2, 0, None);
    let strided = Tensors {
        positions: transposed(&plain.positions),
        cell: Some(transposed(&plain.cell.as_ref().unwrap().to_kind(Kind::Double))),
        pbc: Some(Tensor::ones([1], (Kind::Bool, variant.device)).expand([3], false)),
        batch: Some(batch.slice(0, 0, None, 2)),
    };
    assert_eq!(found(&strided).sorted(), found(&plain).sorted());
    let lazily_negated =
        Tensors { positions: plain.positions.neg().internal_neg_view(), ..strided };
    assert_eq!(found(&lazily_negated).sorted(), found(&plain).sorted());
}

fn half_types_run_in_float32(variant: Variant) {
    for kind in [Kind::Half, Kind::BFloat16] {
        let half = Scene::liquid(50, 2).tensors(Variant { kind, ..variant });
        let widen = |tensor: &Tensor| tensor.to_kind(Kind::Float);
        let (positions, cell) = (widen(&half.positions), half.cell.as_ref().map(widen));
        let wide = Tensors { positions, cell, pbc: None, batch: None };
        assert_eq!(found(&half).sorted(), found(&wide).sorted());
        assert_eq!(
            half.search(&Options::new(5.0)).unwrap().tensors().unwrap().2.kind(),
            Kind::Float
        );
    }
}

fn padding_is_spread_over_the_atoms(variant: Variant) {
    let found = Scene::on_x(&[0.0, 9.0, 18.0], 1.0).search(variant, |o| o.capacity(6)).unwrap();
    let atoms: Vec<_> = found.slots.iter().map(|slot| slot.pair.0).collect();
    assert_eq!(atoms, [0, 1, 2, 0, 1, 2]);
}

fn device_choices_parse() {
    use DeviceChoice::*;
    let parsed = ["auto", "CPU", "cuda", " cuda:3"].map(|text| text.parse().unwrap());
    assert_eq!([Auto, Cpu, Cuda(0), Cuda(3)], parsed);
    assert!(["gpu", "cuda:", "cuda:-1"].iter().all(|text| text.parse::<DeviceChoice>().is_err()));
}
