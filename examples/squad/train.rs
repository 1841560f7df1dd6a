//! The training loop: it defers the search's status, and checks it before the optimiser steps.

use std::fmt;

use anyhow::{Result, bail, ensure};
use examples_common::cli;
use examples_common::schedule::warm_up_then_decay;
use fastrand::Rng;
use serde::{Deserialize, Serialize};
use tch::{Device, Kind, Tensor, nn};
use tch_neighbors::Error;

use crate::adamw::AdamW;
use crate::batch::Batch;
use crate::example::{Corpus, Example};
use crate::model::Model;
use crate::placement::Search;

/// With the data, these decide the weights that a run ends with.
#[derive(Clone, Copy, clap::Args, Serialize, Deserialize)]
pub struct Settings {
    /// Passes over the training questions
    #[arg(long, default_value_t = 12, value_parser = cli::up_to(1_000_000))]
    pub epochs: usize,
    /// Questions in one step
    #[arg(long, default_value_t = 16, value_parser = cli::up_to(4096))]
    pub batch_size: usize,
    /// The peak, reached after a tenth of the steps
    #[arg(long, default_value_t = 0.01, value_parser = cli::positive)]
    pub learning_rate: f64,
    /// Channels in each of the six attention heads
    #[arg(long, default_value_t = 8, value_parser = cli::up_to(256))]
    pub head_width: usize,
    /// Decides the first weights, the order of batches and the generated data
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
}

pub struct Trainer {
    pub settings: Settings,
    pub model: Model,
    pub optimizer: AdamW,
    /// The mean loss of each finished epoch.
    pub losses: Vec<f64>,
    pub steps_per_epoch: usize,
    /// Batches differ in length, so the capacity is kept per token.
    pub slots_per_token: usize,
    /// Batches repeated after an overflow.
    pub repeats: usize,
    attends: bool,
    device: Device,
}

pub struct EpochSummary {
    loss: f64,
    pairs_per_token: f64,
    slots_per_token: usize,
    repeats: usize,
}

/// One batch's results. They stay on the device, since reading them would wait for it.
struct Pass {
    gradients: Vec<Tensor>,
    loss: Tensor,
    pairs: Option<Tensor>,
}

impl Trainer {
    pub fn new(
        settings: Settings,
        corpus: &Corpus,
        device: Device,
        attends: bool,
        slots_per_token: usize,
    ) -> Self {
        // Drawn on the CPU, so that a seed gives the same first weights on every device.
        tch::manual_seed(settings.seed as i64);
        let mut variables = nn::VarStore::new(Device::Cpu);
        let words = corpus.vocabulary.len();
        let model = Model::new(&variables.root(), words, settings.head_width, attends);
        variables.set_device(device);
        Self {
            settings,
            model,
            optimizer: AdamW::new(&variables),
            losses: Vec::new(),
            steps_per_epoch: corpus.training.len().div_ceil(settings.batch_size),
            slots_per_token,
            repeats: 0,
            attends,
            device,
        }
    }

    pub fn name(&self) -> &'static str {
        if self.attends { "neighbour attention" } else { "no neighbour attention" }
    }

    pub fn run_epoch(&mut self, examples: &[Example], on_step: impl Fn()) -> Result<EpochSummary> {
        let Settings { epochs, batch_size, learning_rate, seed, .. } = self.settings;
        let (epoch, earlier_repeats) = (self.losses.len(), self.repeats);
        // A generator for each epoch, so that a resumed run draws what an unbroken one does.
        let mut rng = Rng::with_seed(seed.rotate_left(32) ^ epoch as u64);
        let mut shuffled: Vec<_> = examples.iter().collect();
        rng.shuffle(&mut shuffled);

        let mut loss = Tensor::zeros([], (Kind::Float, self.device));
        let mut pairs = Tensor::zeros([], (Kind::Int64, self.device));
        let mut tokens = 0;
        for (step, examples) in (epoch * self.steps_per_epoch..).zip(shuffled.chunks(batch_size)) {
            let batch = Batch::new(examples, Some(&mut rng), self.device);
            let pass = self.checked_pass(&batch)?;
            let rate = learning_rate * warm_up_then_decay(step, epochs * self.steps_per_epoch);
            self.optimizer.apply(&pass.gradients, rate, step);

            loss += pass.loss;
            if let Some(count) = pass.pairs {
                pairs += count;
            }
            tokens += batch.tokens();
            on_step();
        }

        let loss = loss.double_value(&[]) / self.steps_per_epoch as f64;
        ensure!(loss.is_finite(), "the loss is {loss}; try a lower --learning-rate");
        self.losses.push(loss);
        Ok(EpochSummary {
            loss,
            pairs_per_token: pairs.double_value(&[]) / tokens as f64,
            slots_per_token: self.slots_per_token,
            repeats: self.repeats - earlier_repeats,
        })
    }

    /// Queues the forward and backward passes behind the search, and only then asks how the search
    /// went. On overflow the gradients are NaN: they are dropped, and the batch is repeated.
    fn checked_pass(&mut self, batch: &Batch) -> Result<Pass> {
        loop {
            let capacity = self.slots_per_token * batch.tokens();
            let (logits, search) = self.model.forward(batch, Some(capacity))?;
            let chosen = logits.log_softmax(1, None).gather(1, &batch.targets.unsqueeze(1), false);
            let loss = -chosen.mean(None);
            let gradients = self.optimizer.gradients(&loss)?;

            let checked = search.map(|Search { status, count }| status.check().map(|()| count));
            match checked.transpose() {
                Ok(pairs) => return Ok(Pass { gradients, loss: loss.detach(), pairs }),
                Err(Error::TooManyPairs { required, .. }) => {
                    self.slots_per_token = required.div_ceil(batch.tokens());
                    self.repeats += 1;
                }
                Err(Error::NonFinitePosition { .. }) => {
                    bail!("the weights have diverged; try a lower --learning-rate")
                }
                Err(error) => return Err(error.into()),
            }
        }
    }
}

impl fmt::Display for EpochSummary {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { loss, pairs_per_token, slots_per_token, repeats } = *self;
        write!(out, "loss {loss:.3}")?;
        if pairs_per_token > 0.0 {
            write!(out, ", {pairs_per_token:.2} pairs per token in {slots_per_token} slots")?;
        }
        if repeats > 0 {
            write!(out, ", batches repeated after overflow: {repeats}")?;
        }
        Ok(())
    }
}
