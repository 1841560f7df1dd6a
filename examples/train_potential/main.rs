//! Trains a small message-passing potential on energies and forces, over batches of structures.

mod batch;
mod dataset;
mod evaluate;
mod generate;
mod model;
#[cfg(test)]
mod tests;
mod train;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use clap::Parser;
use examples_common::cli;
use examples_common::device::DeviceFlag;
use examples_common::plot::{Plot, Series};
use tch::{Device, nn};

use dataset::Dataset;
use evaluate::Comparison;
use model::Model;

/// Trains a small message-passing potential on energies and forces. Units are those of the files.
#[derive(Parser)]
struct Arguments {
    /// Extended XYZ with energies and forces [default: generated crystals of a Morse metal]
    #[arg(long)]
    data: Option<PathBuf>,
    /// Extended XYZ to test on [default: every fifth frame of the data, held out]
    #[arg(long, requires = "data")]
    test: Option<PathBuf>,
    /// The range of one message
    #[arg(long, default_value_t = 5.0, value_parser = cli::positive)]
    cutoff: f64,
    #[command(flatten)]
    settings: train::Settings,
    /// The folder for the plots
    #[arg(long, default_value = "out")]
    out: PathBuf,
    #[command(flatten)]
    device: DeviceFlag,
}

fn main() -> ExitCode {
    cli::exit_code(run(&cli::start()))
}

/// Returns how the trained model does on the test frames.
fn run(arguments: &Arguments) -> Result<Comparison> {
    let device = arguments.device.choose()?;
    let seed = arguments.settings.seed;
    let dataset = match &arguments.data {
        Some(data) => Dataset::read(data, arguments.test.as_deref())?,
        None => Dataset::split(generate::frames(seed)?),
    };
    let Dataset { training, test, elements, .. } = &dataset;
    let (frames, test_frames) = (training.len(), test.len());
    println!("data: {frames} training and {test_frames} test frames of {}", elements.join(", "));
    cli::create_folder(&arguments.out)?;

    // Drawn on the CPU, so that a seed gives the same first weights on every device.
    tch::manual_seed(seed as i64);
    let mut variables = nn::VarStore::new(Device::Cpu);
    let model = Model::new(&variables.root(), &dataset, arguments.cutoff);
    variables.set_device(device);

    let start = Instant::now();
    let losses = train::train(&model, &variables, &dataset, &arguments.settings)?;
    println!("time: {:.1?}", start.elapsed());

    let comparison = Comparison::new(&model, &dataset, device)?;
    println!("{comparison}");
    draw(&losses, &comparison, &arguments.out)?;
    Ok(comparison)
}

fn draw(losses: &[f64], comparison: &Comparison, folder: &Path) -> Result<()> {
    let points = (1..).map(f64::from).zip(losses.iter().copied()).collect();
    Plot {
        title: "Training loss",
        x_label: "epoch",
        y_label: "error of forces and energy, relative to the mean force",
        series: vec![Series { name: "mean over the epoch", points, joined: true }],
    }
    .save(&folder.join("potential_loss.svg"))?;

    // A browser is slow to draw more dots than this.
    const MAX_DOTS: usize = 5000;
    let stride = comparison.forces.len().div_ceil(MAX_DOTS);
    let points: Vec<_> = comparison.forces.iter().copied().step_by(stride).collect();
    let reach = points.iter().map(|(reference, _)| reference.abs()).fold(0.0, f64::max);
    Plot {
        title: "Forces on the test frames",
        x_label: "reference",
        y_label: "predicted",
        series: vec![
            Series { name: "force components", points, joined: false },
            Series { name: "parity", points: vec![(-reach, -reach), (reach, reach)], joined: true },
        ],
    }
    .save(&folder.join("potential_parity.svg"))
}
