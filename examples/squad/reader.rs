//! What the training loop needs of a model.

use anyhow::Result;
use examples_common::cli;
use fastrand::Rng;
use serde_json::Value;
use tch::{Device, Tensor};
use tch_neighbors::NeighborStatus;

const READING_BATCH_SIZE: usize = 32;

/// A search that nobody has checked yet.
pub struct Search {
    pub status: NeighborStatus,
    pub count: Tensor,
}

/// `B` examples as tensors.
pub trait Batch {
    /// The number of points in the search.
    fn tokens(&self) -> usize;
    /// `[B, 2]`: the places of each answer's start and end among the logits. 0 is no answer.
    fn targets(&self) -> &Tensor;
}

pub trait Reader {
    type Example;
    type Batch: Batch;

    fn name(&self) -> String;

    /// The model's own flags, which a resumed run must repeat.
    fn settings(&self) -> Vec<(&'static str, Value)>;

    fn device(&self) -> Device;

    /// `dropout` is given in training. Every forward pass over one batch drops the same values.
    fn batch(&self, examples: &[&Self::Example], dropout: Option<&mut Rng>) -> Self::Batch;

    /// `[B, places, 2]` start and end logits, negative infinity at padding. With a capacity this
    /// never waits for the GPU, and the logits mean nothing if the search turns out to have failed.
    fn forward(
        &self,
        batch: &Self::Batch,
        capacity: Option<usize>,
    ) -> tch_neighbors::Result<(Tensor, Option<Search>)>;

    /// Hands over each example's logits, in order.
    fn read(
        &self,
        examples: &[Self::Example],
        mut visit: impl FnMut(&Self::Example, &[[f32; 2]]),
    ) -> Result<()> {
        let _no_grad = tch::no_grad_guard();
        let bar = cli::progress("reading", examples.len().div_ceil(READING_BATCH_SIZE));
        for examples in Vec::from_iter(examples).chunks(READING_BATCH_SIZE) {
            // The logits are read at once, so the search may as well wait and size itself.
            let (logits, search) = self.forward(&self.batch(examples, None), None)?;
            search.map_or(Ok(()), |search| search.status.check())?;
            let logits = Vec::<f32>::try_from(logits.flatten(0, 2))?;
            for (example, logits) in
                examples.iter().zip(logits.chunks(logits.len() / examples.len()))
            {
                visit(example, logits.as_chunks().0);
            }
            bar.inc(1);
        }
        bar.finish_and_clear();
        Ok(())
    }
}
