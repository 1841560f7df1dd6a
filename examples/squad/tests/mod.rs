mod checkpoints;
mod excerpts;
mod manual;
mod reading;
mod real_models;
mod scoring;
mod tiny_model;
mod training;
mod tuning;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use clap::Parser;

use crate::Arguments;
use crate::dataset::Article;
use crate::scratch::example::Corpus;
use crate::scratch::{self, Outcome};
use crate::split::Split;

const SMALL: &str = include_str!("small.json");

/// All threads share torch's generator, which draws the first weights and the dropout.
fn own_generator() -> MutexGuard<'static, ()> {
    static GENERATOR: Mutex<()> = Mutex::new(());
    tch::set_num_threads(1);
    GENERATOR.lock().unwrap_or_else(PoisonError::into_inner)
}

/// With `folder` as the output folder. In `flags`, `{}` stands for that folder and `_` for a space.
fn arguments(folder: &Path, flags: &str) -> Result<Arguments> {
    let words = "squad --device cpu --out {}".split(' ').chain(flags.split_whitespace());
    let words = words.map(|word| word.replace('_', " ").replace("{}", folder.to_str().unwrap()));
    Ok(Arguments::try_parse_from(words)?)
}

fn run(folder: &Path, flags: &str) -> Result<Vec<Outcome>> {
    let (_generator, arguments) = (own_generator(), arguments(folder, flags)?);
    scratch::run(&arguments.job, &arguments.scratch)
}

fn corpus(articles: Vec<Article>) -> Corpus {
    Corpus::new(&Split::new(articles, &[]).unwrap())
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
