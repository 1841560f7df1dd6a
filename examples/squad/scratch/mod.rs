//! A small reader that starts from random weights and learns where to place its tokens.
//!
//! It needs no download, and shows gradients passing through the search. It is no competitive
//! reader: on real questions it mostly memorises.

mod batch;
pub mod evaluate;
pub mod example;
mod model;
mod placement;

use anyhow::{Result, ensure};
use examples_common::cli;
use tch::{Device, nn};

use crate::adamw::{AdamW, Recipe};
use crate::checkpoint::Fingerprint;
use crate::job::Job;
use crate::metrics::Score;
use crate::reader::Reader;
use crate::train::Trainer;
use example::Corpus;
use model::Model;

const RECIPE: Recipe = Recipe { betas: [0.9, 0.99], weight_decay: 0.05, max_norm: None };

#[derive(clap::Args)]
#[command(next_help_heading = "Without --pretrained")]
pub struct ScratchFlags {
    /// Channels in each of the six attention heads
    #[arg(long, default_value_t = 8, value_parser = cli::up_to(256), conflicts_with = "pretrained")]
    head_width: usize,
    /// Do not also train the model without neighbour attention
    #[arg(long, conflicts_with = "pretrained")]
    skip_ablation: bool,
}

pub struct Outcome {
    pub trainer: Trainer<Model>,
    pub training: Score,
    pub held_out: Score,
}

/// Returns the model with neighbour attention, then the one without.
pub fn run(job: &Job, flags: &ScratchFlags) -> Result<Vec<Outcome>> {
    let device = job.device.choose()?;
    let corpus = Corpus::new(&job.data.read(job.settings.seed)?);
    ensure!(
        !corpus.training.is_empty() && !corpus.held_out.is_empty(),
        "without --pretrained, --train and --dev must be given together"
    );
    cli::create_folder(&job.out)?;

    let mut outcomes = vec![train(job, flags, &corpus, device, true)?];
    if !flags.skip_ablation {
        outcomes.push(train(job, flags, &corpus, device, false)?);
    }
    print_scores(&corpus, &outcomes);
    job.plot_losses(&Vec::from_iter(outcomes.iter().map(|outcome| &outcome.trainer)))?;
    Ok(outcomes)
}

fn train(
    job: &Job,
    flags: &ScratchFlags,
    corpus: &Corpus,
    device: Device,
    attends: bool,
) -> Result<Outcome> {
    // Drawn on the CPU, so that a seed gives the same first weights on every device.
    tch::manual_seed(job.settings.seed as i64);
    let mut variables = nn::VarStore::new(Device::Cpu);
    let model = Model::new(&variables.root(), corpus.vocabulary.len(), flags.head_width, attends);
    variables.set_device(device);

    // The ablation is quick, so it has no checkpoint.
    let fingerprint = attends.then(|| Fingerprint {
        training_questions: corpus.training.len(),
        vocabulary: corpus.vocabulary.clone(),
        checksum: None,
    });
    let optimizer = AdamW::new(variables.variables(), RECIPE);
    let trainer = job.train(model, optimizer, &corpus.training, fingerprint.as_ref())?;
    let score = |examples| evaluate::model(&trainer.model, examples);
    Ok(Outcome { training: score(&corpus.training)?, held_out: score(&corpus.held_out)?, trainer })
}

fn print_scores(corpus: &Corpus, outcomes: &[Outcome]) {
    println!("\n{:28}{:>16}{:>16}", "", "training EM/F1", "held-out EM/F1");
    let row = |name: &str, training: Score, held_out: Score| {
        println!("{name:28}{:>16}{:>16}", training.to_string(), held_out.to_string());
    };
    for outcome in outcomes {
        row(&outcome.trainer.model.name(), outcome.training, outcome.held_out);
    }
    for (name, baseline) in evaluate::BASELINES {
        row(name, baseline(&corpus.training), baseline(&corpus.held_out));
    }
}
