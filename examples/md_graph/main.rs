//! Lennard-Jones dynamics with the whole step in one CUDA graph, checked once per block of steps.
//!
//! The run melts a crystal, compresses it until the pairs outgrow the capacity, and then measures
//! at constant volume and energy. `runner.rs` has the graph and the recovery. Units are reduced.

mod fluid;
mod lennard_jones;
mod radial;
mod runner;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Parser;
use examples_common::cli;
use examples_common::device::DeviceFlag;
use examples_common::plot::{Plot, Series};

use fluid::Fluid;
use radial::RadialDistribution;
use runner::{Mode, Runner};

const FIRST_DENSITY: f64 = 0.6;
const LAST_DENSITY: f64 = 0.85;

/// Lennard-Jones dynamics with the whole step in one CUDA graph. Units are reduced.
#[derive(Parser)]
struct Arguments {
    /// Unit cells of four atoms along each edge of the box
    #[arg(long, default_value_t = 6, value_parser = cli::up_to(100))]
    cells: usize,
    /// Steps at constant volume and energy
    #[arg(long, default_value_t = 10_000, value_parser = cli::up_to(1_000_000_000))]
    steps: usize,
    /// Steps in each of melting, compressing and settling, and in each timing
    #[arg(long, default_value_t = 1000, value_parser = cli::up_to(1_000_000_000))]
    phase_steps: usize,
    /// Steps between checks of the status
    #[arg(long, default_value_t = 100, value_parser = cli::up_to(10_000))]
    block: usize,
    /// The length of one step
    #[arg(long, default_value_t = 0.002, value_parser = cli::positive)]
    time_step: f64,
    /// Decides the first velocities
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The folder for the plot
    #[arg(long, default_value = "out")]
    out: PathBuf,
    #[command(flatten)]
    device: DeviceFlag,
}

/// What the stretch at constant volume and energy showed.
struct Measurement {
    /// The largest change of the total energy at the end of a block, as a share of that energy.
    drift: f64,
    radial: RadialDistribution,
}

fn main() -> ExitCode {
    cli::exit_code(run(&cli::start()))
}

fn run(arguments: &Arguments) -> Result<(Runner, Measurement)> {
    let device = arguments.device.choose()?;
    cli::create_folder(&arguments.out)?;
    let modes = Mode::available_on(device);
    let Arguments { cells, time_step, seed, .. } = *arguments;
    let fluid = Fluid::crystal(cells, FIRST_DENSITY, time_step, seed, device)?;
    let pairs = fluid.distances(lennard_jones::CUTOFF)?.numel();
    let mut runner = Runner::new(fluid, modes[0], runner::with_headroom(pairs));
    println!("atoms: {}, pairs: {pairs}, capacity: {}", runner.fluid.atoms(), runner.capacity);

    prepare(&mut runner, arguments)?;
    let measurement = measure(&mut runner, arguments)?;
    println!(
        "energy drift: {:.1e} of the total, over {} steps",
        measurement.drift, arguments.steps
    );
    for &mode in modes {
        println!("steps per second, {mode}: {:.0}", speed(&runner, mode, arguments)?);
    }
    draw(&measurement.radial, &arguments.out)?;
    Ok((runner, measurement))
}

/// Melts, compresses and settles the fluid, under the thermostat.
fn prepare(runner: &mut Runner, arguments: &Arguments) -> Result<()> {
    let steps = arguments.phase_steps;
    let squeeze = (FIRST_DENSITY / LAST_DENSITY).cbrt().powf(1.0 / steps as f64);
    for (phase, scale) in [("melting", 1.0), ("compressing", squeeze), ("settling", 1.0)] {
        runner.fluid.control(scale, true);
        advance(runner, phase, steps, arguments.block, |_| Ok(()))?;
        let (density, temperature) = (runner.fluid.density(), runner.fluid.temperature());
        println!("after {phase}: density {density:.3}, temperature {temperature:.3}");
    }
    Ok(())
}

fn measure(runner: &mut Runner, arguments: &Arguments) -> Result<Measurement> {
    runner.fluid.control(1.0, false);
    let first_energy = runner.fluid.total_energy()?;
    let (mut drift, mut radial) = (0.0, RadialDistribution::default());
    advance(runner, "measuring", arguments.steps, arguments.block, |fluid| {
        let change = (fluid.total_energy()? / first_energy - 1.0).abs();
        ensure!(change < 1.0, "the energy has run away; try a shorter --time-step");
        drift = change.max(drift);
        radial.sample(fluid)
    })?;
    Ok(Measurement { drift, radial })
}

/// Times a copy of the fluid, so that every mode runs the same steps.
fn speed(runner: &Runner, mode: Mode, arguments: &Arguments) -> Result<f64> {
    let mut runner = Runner::new(runner.fluid.copy(), mode, runner.capacity);
    // Keeps capture and first-use allocation out of the timing.
    runner.run_block(arguments.block)?;
    runner.fluid.wait();
    let start = Instant::now();
    advance(&mut runner, "timing", arguments.phase_steps, arguments.block, |_| Ok(()))?;
    runner.fluid.wait();
    Ok(arguments.phase_steps as f64 / start.elapsed().as_secs_f64())
}

fn advance(
    runner: &mut Runner,
    label: &'static str,
    steps: usize,
    block: usize,
    mut after_block: impl FnMut(&Fluid) -> Result<()>,
) -> Result<()> {
    let bar = cli::progress(label, steps);
    for done in (0..steps).step_by(block) {
        let (length, capacity) = (block.min(steps - done), runner.capacity);
        runner.run_block(length)?;
        if runner.capacity > capacity {
            let growth = format!("capacity {capacity} -> {}", runner.capacity);
            bar.suspend(|| println!("overflow while {label}: went back to step {done}, {growth}"));
        }
        after_block(&runner.fluid)?;
        bar.inc(length as u64);
    }
    bar.finish_and_clear();
    Ok(())
}

fn draw(radial: &RadialDistribution, folder: &Path) -> Result<()> {
    let name = format!("density {LAST_DENSITY}");
    Plot {
        title: "Radial distribution of the Lennard-Jones fluid",
        x_label: "r / σ",
        y_label: "g(r)",
        series: vec![Series { name: &name, points: radial.points(), joined: true }],
    }
    .save(&folder.join("md_radial_distribution.svg"))
}
