//! Checkpoints: one safetensors file with the weights, AdamW's moments and a JSON header.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tch::{Kind, Tensor};

use crate::reader::Reader;
use crate::train::Trainer;

/// Raise it when the header or a tensor changes meaning, and keep reading the earlier versions.
const VERSION: u64 = 1;
/// The tensor that holds the header, as UTF-8 bytes.
const HEADER: &str = "header";

#[derive(Serialize, Deserialize)]
struct Header {
    version: u64,
    /// By the name of the flag.
    settings: Map<String, Value>,
    /// One for each finished epoch.
    losses: Vec<f64>,
    slots_per_token: usize,
    #[serde(flatten)]
    data: Fingerprint,
}

/// Tells one set of training data from another.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub training_questions: usize,
    /// Of the model trained from scratch.
    pub vocabulary: Vec<String>,
    /// Of the tokens that a pretrained model is given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checksum: Option<u32>,
}

pub fn save(path: &Path, trainer: &Trainer<impl Reader>, data: &Fingerprint) -> Result<()> {
    let header = Header {
        version: VERSION,
        settings: settings(trainer)?,
        losses: trainer.losses.clone(),
        slots_per_token: trainer.slots_per_token,
        data: data.clone(),
    };
    let mut tensors = trainer.optimizer.state();
    tensors.push((HEADER.into(), Tensor::from_slice(&serde_json::to_vec(&header)?)));
    write_tensors(path, &tensors)
}

/// Renaming is atomic, so a run that is killed here leaves the previous file whole.
pub fn write_tensors(path: &Path, tensors: &[(String, Tensor)]) -> Result<()> {
    let partial = path.with_extension("partial");
    let context = || format!("cannot write {}", path.display());
    Tensor::write_safetensors(tensors, &partial).with_context(context)?;
    fs::rename(&partial, path).with_context(context)
}

/// Refuses a checkpoint of other data or settings, which would not continue the same run.
pub fn load(path: &Path, trainer: &mut Trainer<impl Reader>, data: &Fingerprint) -> Result<()> {
    restore(path, trainer, data).with_context(|| path.display().to_string())
}

fn settings(trainer: &Trainer<impl Reader>) -> Result<Map<String, Value>> {
    let mut settings: Map<_, _> = serde_json::from_value(json!(trainer.settings))?;
    settings.extend(trainer.model.settings().into_iter().map(|(name, value)| (name.into(), value)));
    Ok(settings)
}

fn restore(path: &Path, trainer: &mut Trainer<impl Reader>, data: &Fingerprint) -> Result<()> {
    fs::metadata(path)?;
    let saved = Tensor::read_safetensors(path).map_err(|_| anyhow!("not a whole checkpoint"))?;
    let saved = HashMap::<_, _>::from_iter(saved);
    let header = read_header(&saved)?;
    let was_pretrained = header.data.checksum.is_some();
    let with = if was_pretrained { "with" } else { "without" };
    ensure!(was_pretrained == data.checksum.is_some(), "it was trained {with} --pretrained");
    for (name, given) in settings(trainer)? {
        let (flag, value) = (name.replace('_', "-"), header.settings.get(&name));
        let value = value.with_context(|| format!("the header has no {name}"))?;
        ensure!(*value == given, "it was trained with --{flag} {value}, not {given}");
    }
    ensure!(header.data == *data, "it was trained on other data; give the same files");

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
