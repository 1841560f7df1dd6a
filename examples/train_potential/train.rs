//! The training loop. A `NeighborList` picks the capacity, and repeats a batch that overflows it.

use anyhow::{Result, ensure};
use examples_common::cli;
use examples_common::schedule::warm_up_then_decay;
use fastrand::Rng;
use tch::Tensor;
use tch::nn::{self, OptimizerConfig};
use tch_neighbors::NeighborList;

use crate::batch::Batch;
use crate::dataset::Dataset;
use crate::model::{Model, Prediction};

/// How much an error in the energy per atom counts, beside one in a force component.
const ENERGY_WEIGHT: f64 = 1.0;
const MAX_GRADIENT_NORM: f64 = 1.0;

#[derive(clap::Args)]
pub struct Settings {
    /// Passes over the training frames
    #[arg(long, default_value_t = 15, value_parser = cli::up_to(1_000_000))]
    epochs: usize,
    /// Frames in one step
    #[arg(long, default_value_t = 4, value_parser = cli::up_to(4096))]
    batch_size: usize,
    /// The peak, reached after a tenth of the steps
    #[arg(long, default_value_t = 0.01, value_parser = cli::positive)]
    learning_rate: f64,
    /// Decides the first weights, the order of batches and the generated data
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
}

/// Returns the mean loss of each epoch.
pub fn train(
    model: &Model,
    variables: &nn::VarStore,
    dataset: &Dataset,
    settings: &Settings,
) -> Result<Vec<f64>> {
    let Settings { epochs, batch_size, learning_rate, seed } = *settings;
    let mut optimizer = nn::AdamW::default().beta2(0.99).build(variables, learning_rate)?;
    let mut list = NeighborList::new(model.options());
    let (mut rng, mut frames) = (Rng::with_seed(seed), Vec::from_iter(&dataset.training));
    let steps_per_epoch = frames.len().div_ceil(batch_size);
    let bar = cli::progress("training", epochs * steps_per_epoch);

    let mut losses = Vec::new();
    for epoch in 0..epochs {
        rng.shuffle(&mut frames);
        let mut batch_losses = Vec::new();
        for (step, frames) in (epoch * steps_per_epoch..).zip(frames.chunks(batch_size)) {
            let batch = Batch::new(frames, dataset, variables.device());
            let loss = list.run(&batch.system(), |pairs| {
                let loss = error(&model.predict(&batch, pairs)?, &batch) / dataset.force_scale;
                // Here, so that a repeat also clears the NaN that the overflow left.
                optimizer.zero_grad();
                loss.f_backward()?;
                anyhow::Ok(loss.detach())
            })?;
            optimizer.set_lr(learning_rate * warm_up_then_decay(step, epochs * steps_per_epoch));
            optimizer.clip_grad_norm(MAX_GRADIENT_NORM);
            optimizer.step();
            batch_losses.push(loss);
            bar.inc(1);
        }

        let loss = Tensor::stack(&batch_losses, 0).mean(None).double_value(&[]);
        ensure!(loss.is_finite(), "the loss is {loss}; try a lower --learning-rate");
        let capacity = list.capacity().unwrap_or_default();
        bar.suspend(|| println!("epoch {:>2}: loss {loss:.4}, capacity {capacity}", epoch + 1));
        losses.push(loss);
    }
    bar.finish_and_clear();
    Ok(losses)
}

fn error(prediction: &Prediction, batch: &Batch) -> Tensor {
    let forces = (&prediction.forces - &batch.forces).abs().mean(None);
    let energies = (&prediction.energies - &batch.energies).abs().mean(None);
    forces + energies * ENERGY_WEIGHT
}
