//! Trains an extractive question-answering model whose attention runs over a neighbour list.
//!
//! It shows the training loop, which is in `train.rs`. It is no competitive reader.

mod adamw;
mod batch;
mod checkpoint;
mod dataset;
mod evaluate;
mod example;
mod generate;
mod metrics;
mod model;
mod placement;
#[cfg(test)]
mod tests;
mod train;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Parser;
use examples_common::cli;
use examples_common::device::DeviceFlag;
use examples_common::plot::{Plot, Series};
use tch::Device;

use example::Corpus;
use metrics::Score;
use train::{Settings, Trainer};

/// Trains a SQuAD-style reader whose attention runs over a neighbour list.
#[derive(Parser)]
struct Arguments {
    /// SQuAD v1.1 or v2.0 JSON; every fifth article is held out [default: generated v2.0 data]
    #[arg(long)]
    data: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
    /// The capacity to start with; it grows on overflow
    #[arg(long, default_value_t = 12, value_parser = cli::up_to(1000))]
    slots_per_token: usize,
    /// Stop after this epoch, to go on later with --resume
    #[arg(long, value_name = "EPOCH", value_parser = cli::up_to(1_000_000))]
    stop_after: Option<usize>,
    /// Go on from a checkpoint, given the same data and settings
    #[arg(long, value_name = "CHECKPOINT")]
    resume: Option<PathBuf>,
    /// Do not also train the model without neighbour attention
    #[arg(long)]
    skip_ablation: bool,
    /// The folder for the checkpoint and the plot
    #[arg(long, default_value = "out")]
    out: PathBuf,
    #[command(flatten)]
    device: DeviceFlag,
}

struct Outcome {
    trainer: Trainer,
    training: Score,
    held_out: Score,
}

fn main() -> ExitCode {
    cli::exit_code(run(&Arguments::parse()))
}

/// Returns the model with neighbour attention, then the one without.
fn run(arguments: &Arguments) -> Result<Vec<Outcome>> {
    let device = arguments.device.choose()?;
    let corpus = read_corpus(arguments)?;
    cli::create_folder(&arguments.out)?;

    let mut outcomes = vec![train(arguments, &corpus, device, true)?];
    if !arguments.skip_ablation {
        outcomes.push(train(arguments, &corpus, device, false)?);
    }
    print_scores(&corpus, &outcomes);

    let series = outcomes.iter().map(|Outcome { trainer, .. }| Series {
        name: trainer.name(),
        points: (1..).map(f64::from).zip(trainer.losses.clone()).collect(),
        joined: true,
    });
    let (title, x_label, y_label) = ("Training loss", "epoch", "cross-entropy of start and end");
    Plot { title, x_label, y_label, series: series.collect() }
        .save(&arguments.out.join("squad_loss.svg"))?;
    Ok(outcomes)
}

fn read_corpus(arguments: &Arguments) -> Result<Corpus> {
    let (source, articles) = match &arguments.data {
        Some(path) => (path.display().to_string(), dataset::read(path)?),
        None => ("generated".into(), generate::articles(arguments.settings.seed)),
    };
    let corpus = Corpus::new(&articles);
    let (training, held_out) = (corpus.training.len(), corpus.held_out.len());
    ensure!(
        training > 0 && held_out > 0,
        "{source}: expected questions to train on and to hold out, got {training} and {held_out}; \
         the split is by article, so there must be at least two"
    );
    let examples = corpus.training.iter().chain(&corpus.held_out);
    let unanswerable = examples.filter(|example| example.span.is_none()).count();
    println!(
        "data: {source}, {training} training and {held_out} held-out questions, \
         {unanswerable} unanswerable"
    );
    Ok(corpus)
}

fn train(arguments: &Arguments, corpus: &Corpus, device: Device, attends: bool) -> Result<Outcome> {
    let Arguments { settings, slots_per_token, .. } = *arguments;
    let mut trainer = Trainer::new(settings, corpus, device, attends, slots_per_token);
    // The ablation is quick, so it has no checkpoint and always starts afresh.
    let checkpoint = attends.then(|| arguments.out.join("squad.safetensors"));
    if attends && let Some(path) = &arguments.resume {
        checkpoint::load(path, &mut trainer, corpus)?;
        println!("resumed: {} after epoch {}", path.display(), trainer.losses.len());
    }

    println!("\n{}", trainer.name());
    let last_epoch = arguments.stop_after.unwrap_or(usize::MAX).min(settings.epochs);
    let epochs = trainer.losses.len() + 1..=last_epoch;
    let bar = cli::progress("training", epochs.clone().count() * trainer.steps_per_epoch);
    let start = Instant::now();
    for epoch in epochs {
        let summary = trainer.run_epoch(&corpus.training, || bar.inc(1))?;
        bar.suspend(|| println!("epoch {epoch:>2}: {summary}"));
        if let Some(path) = &checkpoint {
            checkpoint::save(path, &trainer, corpus)?;
        }
    }
    bar.finish_and_clear();
    println!("time: {:.1?}", start.elapsed());

    let score = |examples| evaluate::model(&trainer.model, examples, device);
    Ok(Outcome { training: score(&corpus.training)?, held_out: score(&corpus.held_out)?, trainer })
}

fn print_scores(corpus: &Corpus, outcomes: &[Outcome]) {
    println!("\n{:28}{:>16}{:>16}", "", "training EM/F1", "held-out EM/F1");
    let row = |name: &str, training: Score, held_out: Score| {
        println!("{name:28}{:>16}{:>16}", training.to_string(), held_out.to_string());
    };
    for outcome in outcomes {
        row(outcome.trainer.name(), outcome.training, outcome.held_out);
    }
    for (name, baseline) in evaluate::BASELINES {
        row(name, baseline(&corpus.training), baseline(&corpus.held_out));
    }
}
