//! Checkpoints: one safetensors file with the weights, AdamW's moments and a JSON header.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tch::{Kind, Tensor};

use crate::example::Corpus;
use crate::train::{Settings, Trainer};

/// Raise it when the header or a tensor changes meaning, and keep reading the earlier versions.
const VERSION: u64 = 1;
/// The tensor that holds the header, as UTF-8 bytes.
const HEADER: &str = "header";

#[derive(Serialize, Deserialize)]
struct Header {
    version: u64,
    settings: Settings,
    /// One for each finished epoch.
    losses: Vec<f64>,
    slots_per_token: usize,
    training_questions: usize,
    vocabulary: Vec<String>,
}

pub fn save(path: &Path, trainer: &Trainer, corpus: &Corpus) -> Result<()> {
    let header = Header {
        version: VERSION,
        settings: trainer.settings,
        losses: trainer.losses.clone(),
        slots_per_token: trainer.slots_per_token,
        training_questions: corpus.training.len(),
        vocabulary: corpus.vocabulary.clone(),
    };
    let mut tensors = trainer.optimizer.state();
    tensors.push((HEADER.into(), Tensor::from_slice(&serde_json::to_vec(&header)?)));
    // Renaming is atomic, so a run that is killed here leaves the previous checkpoint whole.
    let partial = path.with_extension("partial");
    let context = || format!("cannot write {}", path.display());
    Tensor::write_safetensors(&tensors, &partial).with_context(context)?;
    fs::rename(&partial, path).with_context(context)
}

/// Refuses a checkpoint of other data or settings, which would not continue the same run.
pub fn load(path: &Path, trainer: &mut Trainer, corpus: &Corpus) -> Result<()> {
    restore(path, trainer, corpus).with_context(|| path.display().to_string())
}

fn restore(path: &Path, trainer: &mut Trainer, corpus: &Corpus) -> Result<()> {
    fs::metadata(path)?;
    let saved = Tensor::read_safetensors(path).map_err(|_| anyhow!("not a whole checkpoint"))?;
    let saved = HashMap::<_, _>::from_iter(saved);
    let header = read_header(&saved)?;
    ensure!(
        header.vocabulary == corpus.vocabulary
            && header.training_questions == corpus.training.len(),
        "it was trained on other data; give the same --data"
    );
    let (saved_settings, given) = (json!(header.settings), json!(trainer.settings));
    for (name, value) in saved_settings.as_object().into_iter().flatten() {
        let flag = name.replace('_', "-");
        ensure!(*value == given[name], "it was trained with --{flag} {value}, not {}", given[name]);
    }

    for (name, mut tensor) in trainer.optimizer.state() {
        let source = saved.get(&name).with_context(|| format!("the tensor {name} is missing"))?;
        let (expected, got) = (tensor.size(), source.size());
        ensure!(expected == got, "expected {name} to have the shape {expected:?}, got {got:?}");
        tensor.f_copy_(source)?;
    }
    (trainer.losses, trainer.slots_per_token) = (header.losses, header.slots_per_token);
    Ok(())
}

fn read_header(saved: &HashMap<String, Tensor>) -> Result<Header> {
    let bytes = saved.get(HEADER).filter(|tensor| tensor.kind() == Kind::Uint8);
    let bytes = Vec::<u8>::try_from(bytes.context("not a checkpoint of this example")?)?;
    let header: Value = serde_json::from_slice(&bytes).context("the header is broken")?;
    // First, because another version may have other fields.
    let version = &header["version"];
    ensure!(*version == VERSION, "expected checkpoint version {VERSION}, got {version}");
    serde_json::from_value(header).context("the header is broken")
}
