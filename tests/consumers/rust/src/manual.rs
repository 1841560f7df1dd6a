//! The Rust in `docs/`, line for line, in a folder with the models that `embedding.md` saves.
#![allow(unused_variables)]

use tch::{Device, Kind, Tensor};
use tch_neighbors::{CudaGraph, Options, System, neighbor_pairs};

type Outcome = Result<(), Box<dyn std::error::Error>>;

pub fn run(device: Device) -> Outcome {
    // The page compiles its package for the CPU.
    saved_models(Device::Cpu)?;
    if device.is_cuda() {
        graph(device)?;
    }
    println!("passed");
    Ok(())
}

fn gas(device: Device) -> (Tensor, Tensor) {
    let floats = (Kind::Float, device);
    (Tensor::rand([200, 3], floats) * 15.0, Tensor::eye(3, floats) * 15.0)
}

fn saved_models(device: Device) -> Outcome {
    let (positions, cell) = gas(device);

    let mut package = tch_neighbors::Package::load("potential.pt2", device)?;
    let outputs = package.run(&[&positions, &cell])?;
    tch_neighbors::NeighborStatus::watch(&outputs[3])?.check()?;
    assert_eq!(outputs[1].size(), positions.size());

    tch_neighbors::register()?;
    let model = tch::CModule::load("model.pt")?;
    Ok(())
}

fn graph(device: Device) -> Outcome {
    let (positions, cell) = gas(device);
    let (system, options) = (System::new(&positions).cell(&cell), Options::new(4.0).capacity(4000));

    let (mut graph, list) = CudaGraph::capture(device, || neighbor_pairs(&system, &options))?;
    for _ in 0..1000 {
        graph.replay()?; // returns an earlier replay's failure, without waiting
    }
    let (pairs, deltas, distances) = list.tensors()?; // waits for the last replay
    assert_eq!(pairs.size(), [2, 4000]);
    Ok(())
}
