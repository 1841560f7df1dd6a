//! Runs a saved potential that finds its own neighbours and computes its own forces.

mod potential;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use clap::Parser;
use examples_common::cli;
use examples_common::device::DeviceFlag;
use tch::{Device, Kind, Tensor};
use tch_neighbors::{CudaGraph, Error};

use potential::{Potential, Prediction};

const ATOMS_PER_SIDE: i64 = 6;
const SPACING: f64 = 2.5;

/// Runs a potential through an overflow, and checks it against TorchScript on the CPU.
#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    device: DeviceFlag,
    /// Also run this AOTInductor package, which package.py writes
    #[arg(long)]
    package: Option<PathBuf>,
}

fn main() -> ExitCode {
    cli::exit_code(run(&Arguments::parse()))
}

fn run(arguments: &Arguments) -> Result<()> {
    let device = arguments.device.choose()?;
    let package = arguments.package.as_ref().map(|path| Potential::package(path, device));
    let package = package.transpose()?;
    println!("TorchScript");
    try_out(Potential::script(device)?, device)?;
    if let Some(package) = package {
        println!("AOTInductor");
        try_out(package, device)?;
    }
    Ok(())
}

fn try_out(mut potential: Potential, device: Device) -> Result<()> {
    let mut on_cpu = Potential::script(Device::Cpu)?;
    let (mut positions, cell) = (shaken_lattice(0).to(device), cube(device));

    match potential.predict(&(&positions * 0.1), &cell)?.status.check() {
        Err(Error::TooManyPairs { required, capacity }) => {
            println!("  squeezed: {required} pairs do not fit {capacity} slots");
        }
        other => bail!("expected the squeezed atoms to overflow, got {other:?}"),
    }

    let eager = potential.predict(&positions, &cell)?;
    compare("eager", &eager, &on_cpu.predict(&shaken_lattice(0), &cube(Device::Cpu))?)?;
    println!("  energy of {} atoms: {:.4}", positions.size()[0], eager.energy.double_value(&[]));
    for atom in 0..3 {
        println!("  force on atom {atom}: {:.4?}", Vec::<f32>::try_from(eager.forces.get(atom))?);
    }
    if !device.is_cuda() {
        return Ok(());
    }

    // TorchScript optimises a model during its first runs, which must not be captured.
    for _ in 0..5 {
        potential.predict(&positions, &cell)?.status.check()?;
    }
    let (mut graph, replayed) =
        CudaGraph::capture(device, || potential.predict(&positions, &cell))?;
    positions.copy_(&shaken_lattice(1));
    graph.replay()?;
    let expected = on_cpu.predict(&shaken_lattice(1), &cube(Device::Cpu))?;
    compare("graph replay on moved atoms", &replayed, &expected)
}

fn cube(device: Device) -> Tensor {
    Tensor::eye(3, (Kind::Float, device)) * (ATOMS_PER_SIDE as f64 * SPACING)
}

fn shaken_lattice(seed: i64) -> Tensor {
    tch::manual_seed(seed);
    let axis = Tensor::arange(ATOMS_PER_SIDE, tch::kind::FLOAT_CPU) * SPACING;
    let sites = Tensor::cartesian_prod(&[&axis, &axis, &axis]);
    sites.randn_like() * 0.2 + sites
}

fn compare(name: &str, found: &Prediction, expected: &Prediction) -> Result<()> {
    found.status.check()?;
    expected.status.check()?;
    let relative = |found: &Tensor, expected: &Tensor| {
        ((found.to(Device::Cpu) - expected).abs().max() / expected.abs().max()).double_value(&[])
    };
    let energy = relative(&found.energy, &expected.energy);
    let forces = relative(&found.forces, &expected.forces);
    println!("  {name}: differs from the CPU by {energy:.1e} in energy and {forces:.1e} in forces");
    ensure!(energy < 1e-4 && forces < 1e-4, "{name} does not match the CPU");
    Ok(())
}
