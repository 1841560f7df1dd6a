//! On a machine with a GPU, these run the graph too.

use std::fs;

use anyhow::Result;
use clap::Parser;
use examples_common::manual;
use tch::{Kind, Tensor};
use tch_neighbors::{DeviceChoice, choose_device};
use tempfile::tempdir;

use crate::fluid::Fluid;
use crate::lennard_jones::{self, CUTOFF};
use crate::runner::{Mode, Runner};
use crate::{Arguments, LAST_DENSITY, Measurement};

/// Also returns the plot.
fn run(flags: &str) -> Result<(Runner, Measurement, String)> {
    tch::set_num_threads(1);
    let folder = tempdir()?;
    let fixed = ["md_graph", "--out", folder.path().to_str().unwrap()];
    let arguments = Arguments::try_parse_from(fixed.into_iter().chain(flags.split(' ')))?;
    let (runner, measurement) = crate::run(&arguments)?;
    let plot = fs::read_to_string(folder.path().join("md_radial_distribution.svg"))?;
    Ok((runner, measurement, plot))
}

#[test]
fn a_short_run_grows_conserves_energy_and_is_a_liquid() {
    let (runner, measurement, plot) = run("--cells 4 --phase-steps 450 --steps 1500").unwrap();
    assert!(runner.overflows > 0);
    assert!((runner.fluid.density() - LAST_DENSITY).abs() < 1e-3);
    assert!(measurement.drift > 0.0 && measurement.drift < 2e-4, "{}", measurement.drift);

    let points = measurement.radial.points();
    let (peak_at, peak) = *points.iter().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap();
    assert!((1.0..1.15).contains(&peak_at) && (2.2..3.2).contains(&peak), "{peak} at {peak_at}");
    assert!(points.iter().all(|&(r, g)| r > 0.8 || g == 0.0));
    let far: Vec<_> = points.iter().filter(|(r, _)| *r > 3.0).map(|(_, g)| g).collect();
    assert!((far.iter().copied().sum::<f64>() / far.len() as f64 - 1.0).abs() < 0.03);
    assert!(plot.contains("g(r)"));
}

#[test]
fn going_back_after_an_overflow_changes_no_trajectory() {
    tch::set_num_threads(1);
    let device = choose_device(DeviceChoice::Auto).unwrap().device;
    let compress = |mode, capacity| {
        let mut runner =
            Runner::new(Fluid::crystal(3, 0.6, 0.002, 1, device).unwrap(), mode, capacity);
        runner.fluid.control(0.999, true);
        (0..4).for_each(|_| runner.run_block(30).unwrap());
        runner
    };
    let ample = compress(Mode::Synchronised, 10_000);
    assert_eq!(ample.overflows, 0);
    for &mode in Mode::available_on(device) {
        let tight = compress(mode, 1);
        // The first step accounts for one overflow. Any other comes in the midst of a block.
        assert!(tight.overflows > 1, "{mode}");
        let apart = (&tight.fluid.positions - &ample.fluid.positions).abs().max().double_value(&[]);
        assert!(apart < 1e-4, "{mode}: {apart}");
    }
}

#[test]
fn force_is_the_slope_of_the_energy_and_both_end_at_zero() {
    let pair = |distance: f64| {
        let distances = Tensor::from_slice(&[distance]).set_requires_grad(true);
        let energy = lennard_jones::energies(&distances);
        energy.backward();
        let deltas = Tensor::from_slice2(&[[distance, 0.0, 0.0]]);
        let list = (Tensor::from_slice2(&[[0i64], [1]]), deltas, distances.detach());
        let mut forces = Tensor::ones([2, 3], (Kind::Double, energy.device()));
        lennard_jones::write_forces(&mut forces, &list);
        let slope = distances.grad().double_value(&[0]);
        [energy.double_value(&[0]), slope, forces.double_value(&[1, 0])]
    };
    for [_, slope, force] in [0.9, 1.1, 2.0].map(pair) {
        assert!(slope != 0.0 && (slope + force).abs() < 1e-10);
    }
    assert!(pair(CUTOFF).iter().all(|value| value.abs() < 1e-12));
}

#[test]
fn too_long_a_step_is_explained() {
    let error = run("--cells 3 --phase-steps 200 --steps 200 --time-step 0.2").err().unwrap();
    assert!(error.to_string().contains("--time-step"), "{error}");
}

#[test]
fn the_commands_in_the_manual_run() {
    tch::set_num_threads(1);
    let folder = tempdir().unwrap();
    let out = folder.path().to_str().unwrap();
    let overrides = ["--out", out, "--phase-steps", "40", "--steps", "5", "--block", "5"];
    for arguments in manual::commands("md_graph", &overrides, folder.path()) {
        assert!(crate::run(&arguments).unwrap().1.drift < 0.01);
    }
}
