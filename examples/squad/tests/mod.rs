mod checkpoints;
mod reading;
mod scoring;
mod training;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use clap::Parser;

use crate::{Arguments, Outcome};

const SMALL: &str = include_str!("small.json");

/// Runs the example with `folder` as its output folder. `{}` in `flags` stands for that folder.
fn run(folder: &Path, flags: &str) -> Result<Vec<Outcome>> {
    // All threads share torch's generator, which draws the first weights.
    static GENERATOR: Mutex<()> = Mutex::new(());
    let _generator = GENERATOR.lock().unwrap_or_else(PoisonError::into_inner);
    tch::set_num_threads(1);
    let words = "squad --device cpu --out {}".split(' ').chain(flags.split(' '));
    let words = words.map(|word| word.replace("{}", folder.to_str().unwrap()));
    crate::run(&Arguments::try_parse_from(words)?)
}

fn run_one(folder: &Path, flags: &str) -> Result<Outcome> {
    Ok(run(folder, &format!("--skip-ablation {flags}"))?.remove(0))
}

fn write(folder: &Path, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
    let path = folder.join(name);
    fs::write(&path, contents).unwrap();
    path
}

/// Of any weight or optimiser moment. NaN if either run has one.
fn largest_difference(a: &Outcome, b: &Outcome) -> f64 {
    let tensors = a.trainer.optimizer.state().into_iter().zip(b.trainer.optimizer.state());
    let differences: Vec<_> = tensors.map(|((_, a), (_, b))| (a - b).abs().max()).collect();
    tch::Tensor::stack(&differences, 0).max().double_value(&[])
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, expected: &[&str]) {
    let message = format!("{:#}", result.err().expect("it should have been refused"));
    assert!(expected.iter().all(|part| message.contains(part)), "{message}");
}
