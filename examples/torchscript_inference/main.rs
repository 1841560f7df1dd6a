//! Runs a TorchScript potential that finds its own neighbours and computes its own forces.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;
use examples_common::cli;
use examples_common::device::DeviceFlag;
use tch::{CModule, Device, IValue, Kind, Tensor};
use tch_neighbors::{CudaGraph, NeighborStatus};

/// Written by `generate.py`.
const MODEL: &[u8] = include_bytes!("model.pt");
const ATOMS_PER_SIDE: i64 = 6;
const SPACING: f64 = 2.5;
const CAPACITY: i64 = 4000;

/// Runs a TorchScript potential, and on a GPU checks it against the CPU.
#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    device: DeviceFlag,
}

struct Prediction {
    energy: Tensor,
    forces: Tensor,
    status: NeighborStatus,
}

struct Potential {
    model: CModule,
    cell: Tensor,
}

impl Potential {
    fn load(device: Device) -> Result<Self> {
        tch_neighbors::register()?;
        let model = CModule::load_data_on_device(&mut { MODEL }, device)?;
        let cell = Tensor::eye(3, (Kind::Float, device)) * (ATOMS_PER_SIDE as f64 * SPACING);
        Ok(Self { model, cell })
    }

    /// Never waits for the GPU: the model leaves the check to us.
    fn predict(&self, positions: &Tensor) -> Result<Prediction> {
        let [positions, cell] = [positions, &self.cell].map(|t| IValue::Tensor(t.shallow_clone()));
        let outputs = self.model.forward_is(&[
            positions,
            cell,
            IValue::Int(CAPACITY),
            IValue::Bool(false),
        ])?;
        let (energy, forces, status): (Tensor, Tensor, Tensor) = outputs.try_into()?;
        Ok(Prediction { energy, forces, status: NeighborStatus::watch(&status)? })
    }
}

fn main() -> ExitCode {
    cli::exit_code(run(&Arguments::parse()))
}

fn run(arguments: &Arguments) -> Result<()> {
    let device = arguments.device.choose()?;
    let potential = Potential::load(device)?;
    let mut positions = shaken_lattice(0).to(device);
    let eager = potential.predict(&positions)?;
    eager.status.check()?;
    println!("energy of {} atoms: {:.4}", positions.size()[0], eager.energy.double_value(&[]));
    for atom in 0..3 {
        println!("force on atom {atom}: {:.4?}", Vec::<f32>::try_from(eager.forces.get(atom))?);
    }
    if !device.is_cuda() {
        return Ok(());
    }

    let on_cpu = Potential::load(Device::Cpu)?;
    compare("eager", &eager, &on_cpu.predict(&shaken_lattice(0))?)?;
    // TorchScript optimises a model during its first runs, which must not be captured.
    for _ in 0..5 {
        potential.predict(&positions)?.status.check()?;
    }
    let (mut graph, replayed) = CudaGraph::capture(device, || potential.predict(&positions))?;
    positions.copy_(&shaken_lattice(1));
    graph.replay()?;
    compare("graph replay on moved atoms", &replayed, &on_cpu.predict(&shaken_lattice(1))?)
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
    println!("{name}: differs from the CPU by {energy:.1e} in energy and {forces:.1e} in forces");
    ensure!(energy < 1e-4 && forces < 1e-4, "{name} does not match the CPU");
    Ok(())
}
