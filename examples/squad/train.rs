//! The training loop: it defers the search's status, and checks it before the optimiser steps.

use std::fmt;

use anyhow::{Result, bail, ensure};
use clap::builder::ArgPredicate::IsPresent;
use examples_common::cli;
use examples_common::schedule::warm_up_then_decay;
use fastrand::Rng;
use serde::Serialize;
use tch::{Kind, Tensor};
use tch_neighbors::Error;

use crate::adamw::AdamW;
use crate::reader::{Batch, Reader, Search};

/// With the data, these decide the weights that a run ends with.
#[derive(Clone, Copy, clap::Args, Serialize)]
pub struct Settings {
    /// Passes over the training questions [with --pretrained: 2]
    #[arg(long, default_value_t = 12, value_parser = cli::up_to(1_000_000))]
    #[arg(default_value_if("pretrained", IsPresent, "2"))]
    pub epochs: usize,
    /// Questions in one step [with --pretrained: 32]
    #[arg(long, default_value_t = 16, value_parser = cli::up_to(4096))]
    #[arg(default_value_if("pretrained", IsPresent, "32"))]
    pub batch_size: usize,
    /// The peak, reached after a tenth of the steps [with --pretrained: 5e-5]
    #[arg(long, default_value_t = 0.01, value_parser = cli::positive)]
    #[arg(default_value_if("pretrained", IsPresent, "5e-5"))]
    pub learning_rate: f64,
    /// Decides the first weights, the order of batches, dropout and the generated data
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
}

pub struct Trainer<R> {
    pub settings: Settings,
    pub model: R,
    pub optimizer: AdamW,
    /// The mean loss of each finished epoch.
    pub losses: Vec<f64>,
    /// Batches differ in length, so the capacity is kept per token.
    pub slots_per_token: usize,
    /// Batches repeated after an overflow.
    pub repeats: usize,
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

impl<R: Reader> Trainer<R> {
    pub fn new(settings: Settings, model: R, optimizer: AdamW, slots_per_token: usize) -> Self {
        Self { settings, model, optimizer, losses: Vec::new(), slots_per_token, repeats: 0 }
    }

    pub fn run_epoch(
        &mut self,
        examples: &[R::Example],
        on_step: impl Fn(),
    ) -> Result<EpochSummary> {
        let Settings { epochs, batch_size, learning_rate, seed } = self.settings;
        let steps = examples.len().div_ceil(batch_size);
        let (epoch, earlier_repeats) = (self.losses.len(), self.repeats);
        // A generator for each epoch, so that a resumed run draws what an unbroken one does.
        let mut rng = Rng::with_seed(seed.rotate_left(32) ^ epoch as u64);
        let mut shuffled: Vec<_> = examples.iter().collect();
        rng.shuffle(&mut shuffled);

        let mut loss = Tensor::zeros([], (Kind::Float, self.model.device()));
        let mut pairs = Tensor::zeros([], (Kind::Int64, self.model.device()));
        let mut tokens = 0;
        for (step, examples) in (epoch * steps..).zip(shuffled.chunks(batch_size)) {
            let batch = self.model.batch(examples, Some(&mut rng));
            let pass = self.checked_pass(&batch)?;
            let rate = learning_rate * warm_up_then_decay(step, epochs * steps);
            self.optimizer.apply(&pass.gradients, rate, step);

            loss += pass.loss;
            if let Some(count) = pass.pairs {
                pairs += count;
            }
            tokens += batch.tokens();
            on_step();
        }

        let loss = loss.double_value(&[]) / steps as f64;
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
    /// went. On overflow the gradients are wrong: they are dropped, and the batch is repeated.
    fn checked_pass(&mut self, batch: &R::Batch) -> Result<Pass> {
        loop {
            let capacity = self.slots_per_token * batch.tokens();
            let (logits, search) = self.model.forward(batch, Some(capacity))?;
            let chosen =
                logits.log_softmax(1, None).gather(1, &batch.targets().unsqueeze(1), false);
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
