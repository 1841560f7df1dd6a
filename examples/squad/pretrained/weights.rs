//! The tensors of a `model.safetensors`, as weights to train.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tch::{Device, Kind, Tensor};

/// The layer that gives the logits. A model that was never tuned on questions lacks it.
pub const HEAD: &str = "qa_outputs";

pub struct Weights {
    /// Without the prefix, which a bare encoder does not have.
    stored: HashMap<String, Tensor>,
    /// By their names in transformers' class for question answering.
    pub taken: HashMap<String, Tensor>,
    prefix: &'static str,
    device: Device,
}

impl Weights {
    pub fn read(path: &Path, prefix: &'static str, device: Device) -> Result<Self> {
        let stored = Tensor::read_safetensors(path).ok().context("not a whole safetensors file")?;
        let renamed = stored.into_iter().map(|(name, tensor)| {
            // The first BERT models kept TensorFlow's names for a norm.
            let name = name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias");
            (name.trim_start_matches(prefix).into(), tensor)
        });
        Ok(Self { stored: renamed.collect(), taken: HashMap::new(), prefix, device })
    }

    /// Draws a head if there is none, and says whether it did.
    pub fn add_missing_head(&mut self, width: i64) -> bool {
        let weight = format!("{HEAD}.weight");
        let is_missing = !self.stored.contains_key(&weight);
        if is_missing {
            // Drawn on the CPU, so that a seed gives the same head on every device.
            self.stored.insert(weight, Tensor::randn([2, width], tch::kind::FLOAT_CPU) * 0.02);
            self.stored.insert(format!("{HEAD}.bias"), Tensor::zeros(2, tch::kind::FLOAT_CPU));
        }
        is_missing
    }

    /// In float32, however it was stored.
    pub fn take(&mut self, name: &str, shape: &[i64]) -> Result<Tensor> {
        let stored = self.stored.remove(name);
        let stored = stored.with_context(|| format!("the tensor {name} is missing"))?;
        let got = stored.size();
        ensure!(got == shape, "expected {name} to have the shape {shape:?}, got {got:?}");
        ensure!(stored.is_floating_point(), "expected floats in {name}, got {:?}", stored.kind());
        let weight = stored.f_to(self.device)?.f_to_kind(Kind::Float)?.set_requires_grad(true);
        let prefix = if name.starts_with(HEAD) { "" } else { self.prefix };
        self.taken.insert(format!("{prefix}{name}"), weight.shallow_clone());
        Ok(weight)
    }
}
