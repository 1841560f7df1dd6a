//! A BERT whose attention is restricted by a neighbour search.

use std::collections::HashMap;

use anyhow::{Context, Result};
use fastrand::Rng;
use serde_json::Value;
use tch::{Device, Kind, Tensor};

use super::batch::Batch;
use super::bert::Bert;
use super::excerpt::Excerpt;
use super::flags::{DEFAULT_WINDOW, Precision, PretrainedFlags};
use super::folder::Folder;
use super::sight;
use super::weights::Weights;
use crate::reader::{Reader, Search};

pub struct Model {
    bert: Bert,
    /// They share their memory with `bert`.
    pub weights: HashMap<String, Tensor>,
    /// Whether the layer that gives the logits was drawn at random.
    pub has_new_head: bool,
    /// `None` for dense attention.
    pub window: Option<usize>,
    kind: Kind,
    max_length: usize,
    overlap: usize,
}

impl Model {
    pub fn load(folder: &Folder, flags: &PretrainedFlags, device: Device) -> Result<Self> {
        let (config, path) = (&folder.config, &folder.weights);
        let in_file = || path.display().to_string();
        let prefix = config.model_type.names().prefix;
        let mut weights = Weights::read(path, prefix, device).with_context(in_file)?;
        let has_new_head = weights.add_missing_head(config.hidden_size.into());
        let bert = Bert::new(config, &mut weights).with_context(in_file)?;

        let window = flags.window.or(config.neighbor_window).unwrap_or(DEFAULT_WINDOW);
        let kind = match (flags.precision, device) {
            (Some(Precision::Mixed), _) | (None, Device::Cuda(_)) => Kind::BFloat16,
            _ => Kind::Float,
        };
        let PretrainedFlags { dense, max_length, overlap, .. } = *flags;
        let window = (!dense).then_some(window);
        Ok(Self { bert, weights: weights.taken, has_new_head, window, kind, max_length, overlap })
    }
}

impl Reader for Model {
    type Example = Excerpt;
    type Batch = Batch;

    fn name(&self) -> String {
        self.window.map_or("dense attention".into(), |window| format!("window of {window}"))
    }

    fn settings(&self) -> Vec<(&'static str, Value)> {
        let mut settings = vec![("dense", self.window.is_none().into())];
        settings.extend(self.window.map(|window| ("window", window.into())));
        settings.extend([("max_length", self.max_length.into()), ("overlap", self.overlap.into())]);
        settings
    }

    fn device(&self) -> Device {
        self.bert.device()
    }

    fn batch(&self, excerpts: &[&Excerpt], dropout: Option<&mut Rng>) -> Batch {
        Batch::new(excerpts, dropout.map(|rng| rng.i64(0..)), self.device())
    }

    fn forward(
        &self,
        batch: &Batch,
        capacity: Option<usize>,
    ) -> tch_neighbors::Result<(Tensor, Option<Search>)> {
        let within = self.window.map(|window| sight::within(window, batch, capacity, self.kind));
        let (sight, search) = within.transpose()?.unzip();
        let sight = sight.unwrap_or_else(|| sight::everything(batch, self.kind));
        // Neither a repeat after overflow nor a resumed run may change what is dropped.
        if let Some(seed) = batch.dropout_seed {
            tch::manual_seed(seed);
        }
        Ok((self.bert.forward(batch, &sight, batch.dropout_seed.is_some()), search))
    }
}
