use std::fs;
use std::path::Path;

use anyhow::Result;
use clap::Parser;
use examples_common::manual;
use tch::{Device, Tensor, nn};
use tch_neighbors::{Options, neighbor_pairs};
use tempfile::tempdir;

use crate::batch::Batch;
use crate::dataset::{Dataset, Frame};
use crate::evaluate::{Comparison, mean_errors};
use crate::model::{Model, Prediction};
use crate::{Arguments, generate};

const WATER: &str = "3
Properties=species:S:1:pos:R:3:forces:R:3 energy=-2080.5
O 0.0 0.0 0.0 0.2 0.1 0.0
H 0.9 0.0 0.0 -0.2 0.0 0.0
H -0.3 0.9 0.0 0.0 -0.1 0.0
";

fn run(folder: &Path, flags: &[&str]) -> Result<Comparison> {
    tch::set_num_threads(1);
    let fixed = ["train_potential", "--out", folder.to_str().unwrap()];
    crate::run(&Arguments::try_parse_from(fixed.iter().chain(flags))?)
}

fn run_on(contents: &str) -> Result<Comparison> {
    let folder = tempdir()?;
    let data = folder.path().join("given.xyz");
    fs::write(&data, contents)?;
    run(folder.path(), &["--data", data.to_str().unwrap(), "--epochs", "2", "--batch-size", "1"])
}

/// An untrained model, and a periodic frame for it.
struct Probe {
    model: Model,
    dataset: Dataset,
    frame: Frame,
}

impl Probe {
    fn new() -> Self {
        tch::set_num_threads(1);
        let mut dataset = Dataset::split(generate::frames(1).unwrap());
        let model = Model::new(&nn::VarStore::new(Device::Cpu).root(), &dataset, 5.0);
        Self { model, frame: dataset.test.remove(0), dataset }
    }

    fn predict(&self, options: &Options) -> Prediction {
        let batch = Batch::new(&[&self.frame], &self.dataset, Device::Cpu);
        let list = neighbor_pairs(&batch.system(), options).unwrap();
        self.model.predict(&batch, list.outputs().unwrap()).unwrap()
    }
}

#[track_caller]
fn assert_close(a: &Tensor, b: &Tensor) {
    let (difference, size) = ((a - b).norm().double_value(&[]), b.norm().double_value(&[]));
    assert!(difference < 1e-3 * size, "{difference} beside {size}");
}

#[test]
fn a_short_run_learns_forces_and_draws_them() {
    let folder = tempdir().unwrap();
    let comparison = run(folder.path(), &["--epochs", "5", "--batch-size", "2"]).unwrap();
    let [model, zero] = mean_errors(&comparison.forces);
    assert!(model < 0.4 * zero, "{model} beside {zero}");
    let dots =
        |name| fs::read_to_string(folder.path().join(name)).unwrap().matches("<circle").count();
    assert!(dots("potential_parity.svg") > comparison.forces.len());
    assert!(dots("potential_loss.svg") > 0);
}

#[test]
fn padding_changes_no_prediction() {
    let probe = Probe::new();
    let exact = probe.predict(&probe.model.options());
    let padded = probe.predict(&probe.model.options().capacity(10_000));
    assert_close(&padded.forces, &exact.forces);
    assert_close(&padded.energies, &exact.energies);
}

#[test]
fn forces_turn_with_the_frame() {
    let rotation = [[2.0, -1.0, 2.0], [2.0, 2.0, -1.0], [-1.0, 2.0, 2.0]];
    let rotation = rotation.map(|row| row.map(|entry: f64| entry / 3.0));
    let mut probe = Probe::new();
    let before = probe.predict(&probe.model.options());
    for vector in probe.frame.positions.iter_mut().chain(&mut probe.frame.cell) {
        *vector = rotation.map(|row| (0..3).map(|axis| row[axis] * vector[axis]).sum());
    }
    let after = probe.predict(&probe.model.options());
    let rotation = Tensor::from_slice2(&rotation).to_kind(before.forces.kind());
    assert_close(&after.forces, &before.forces.matmul(&rotation.tr()));
}

#[test]
fn molecules_of_one_composition_need_no_cell() {
    let comparison = run_on(&WATER.repeat(6)).unwrap();
    assert_eq!(comparison.forces.len(), 2 * 9);
    assert!(comparison.energies.iter().all(|(residual, _)| residual.abs() < 1e-6));
}

#[test]
fn a_sudden_dense_frame_leaves_no_nan() {
    let chain = |spacing: f64| {
        let atoms = (0..40).map(|atom| format!("H {} 0 0 0.1 0 0\n", f64::from(atom) * spacing));
        let header = "40\nProperties=species:S:1:pos:R:3:forces:R:3 energy=-1\n";
        header.to_string() + &String::from_iter(atoms)
    };
    let comparison = run_on(&(chain(4.0).repeat(12) + &chain(0.5))).unwrap();
    assert!(mean_errors(&comparison.forces)[0].is_finite());
}

#[test]
fn unusable_frames_are_refused_with_the_place() {
    let flat = r#"Lattice="5 0 0 5 0 0 0 0 5" energy"#;
    for (contents, expected) in [
        (WATER.replace("energy", "enthalpy"), "frame 2: there is no energy"),
        (WATER.replace("forces", "velocities"), "frame 2: there is no forces"),
        (WATER.replace("energy", flat), "frame 2: the periodic lattice vectors"),
        (WATER.replace("H 0.9", "H 0.0"), "frame 2: atoms 1 and 2 are in the same place"),
        (WATER.replace("O 0.0", "S 0.0"), "O is in a test frame, but in no training frame"),
        (WATER.replace("-0.3", "x"), ":10: expected a finite number"),
        (String::new(), "one frame is too few"),
    ] {
        let message = format!("{:#}", run_on(&format!("{WATER}{contents}")).unwrap_err());
        assert!(message.contains("given.xyz") && message.contains(expected), "{message}");
    }
}

#[test]
fn the_commands_in_the_manual_run() {
    tch::set_num_threads(1);
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("data.xyz"), WATER.repeat(5)).unwrap();
    let overrides = ["--out", folder.path().to_str().unwrap(), "--epochs", "1"];
    for arguments in manual::commands("train_potential", &overrides, folder.path()) {
        crate::run(&arguments).unwrap();
        fs::remove_file(folder.path().join("potential_parity.svg")).unwrap();
    }
}
