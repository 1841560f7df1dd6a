//! Trains an extractive question-answering model whose attention follows a neighbour list.
//!
//! `pretrained` fine-tunes a BERT, and `scratch` trains a small model that needs no download. They
//! share the training loop, which is in `train.rs`.

mod adamw;
mod checkpoint;
mod dataset;
mod generate;
mod job;
mod metrics;
mod pretrained;
mod reader;
mod scratch;
mod span;
mod split;
#[cfg(test)]
mod tests;
mod train;

use std::process::ExitCode;

use anyhow::Result;
use examples_common::{cli, hub};

/// Trains a SQuAD reader whose attention follows a neighbour list.
#[derive(clap::Parser)]
struct Arguments {
    #[command(flatten)]
    job: job::Job,
    #[command(flatten)]
    pretrained: pretrained::PretrainedFlags,
    #[command(flatten)]
    scratch: scratch::ScratchFlags,
}

fn main() -> ExitCode {
    cli::exit_code(run(&cli::start()))
}

fn run(Arguments { job, pretrained, scratch }: &Arguments) -> Result<()> {
    match &pretrained.pretrained {
        Some(source) => pretrained::run(job, pretrained, source, &*hub::open()?).map(drop),
        None => scratch::run(job, scratch).map(drop),
    }
}
