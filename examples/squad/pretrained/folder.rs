//! A model's files, read from a folder or the hub, and written as a folder that both this example
//! and transformers open.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use examples_common::hub::{Hub, Tokenizer};
use examples_common::{cli, text};
use serde_json::{Value, json};
use tch::Tensor;

use super::config::Config;
use crate::checkpoint;

const CONFIG: &str = "config.json";
const TOKENIZER: &str = "tokenizer.json";
const WEIGHTS: &str = "model.safetensors";
/// Only transformers reads it, so it may be absent.
const TOKENIZER_CONFIG: &str = "tokenizer_config.json";

pub struct Folder {
    pub config: Config,
    pub tokenizer: Box<dyn Tokenizer>,
    pub weights: PathBuf,
    json: Value,
    /// Held in memory, since the model may be saved over itself.
    tokenizer_files: Vec<(&'static str, Vec<u8>)>,
}

impl Folder {
    /// The weights come last, so that a model that cannot be used is refused before they load.
    pub fn open(source: &str, hub: &dyn Hub) -> Result<Self> {
        let find = |file| find(source, file, hub);
        let path = find(CONFIG)?;
        let (config, json) = read_config(&path).with_context(|| path.display().to_string())?;
        let path = find(TOKENIZER)?;
        let tokenizer = hub.tokenizer(&path).with_context(|| path.display().to_string())?;
        let mut tokenizer_files = vec![(TOKENIZER, fs::read(path)?)];
        if let Ok(path) = find(TOKENIZER_CONFIG) {
            tokenizer_files.push((TOKENIZER_CONFIG, fs::read(path)?));
        }
        Ok(Self { config, tokenizer, weights: find(WEIGHTS)?, json, tokenizer_files })
    }

    pub fn save(
        &self,
        folder: &Path,
        weights: &HashMap<String, Tensor>,
        window: usize,
    ) -> Result<()> {
        cli::create_folder(folder)?;
        let weights = weights.iter().map(|(name, weight)| (name.clone(), weight.detach()));
        checkpoint::write_tensors(&folder.join(WEIGHTS), &Vec::from_iter(weights))?;
        let mut json = self.json.clone();
        json["architectures"] = json!([self.config.model_type.names().class]);
        json["neighbor_window"] = window.into();
        write(&folder.join(CONFIG), format!("{json:#}\n"))?;
        self.tokenizer_files.iter().try_for_each(|(file, bytes)| write(&folder.join(file), bytes))
    }
}

pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    fs::write(path, contents).with_context(|| format!("cannot write {}", path.display()))
}

fn read_config(path: &Path) -> Result<(Config, Value)> {
    let json = serde_json::from_str(&text::read(path)?.contents).context("not valid JSON")?;
    Ok((Config::parse(&json)?, json))
}

fn find(source: &str, file: &str, hub: &dyn Hub) -> Result<PathBuf> {
    let advice = format!("give --pretrained a folder with {CONFIG}, {TOKENIZER} and {WEIGHTS}");
    if Path::new(source).exists() || !is_model_name(source) {
        let path = Path::new(source).join(file);
        ensure!(path.is_file(), "there is no {}; {advice}", path.display());
        return Ok(path);
    }
    hub.fetch(source, file).map_err(|error| {
        anyhow!(
            "{source} is no folder, and its {file} could not be downloaded ({error:#}); check the \
             name, or without a network {advice}"
        )
    })
}

/// `name` or `owner/name`. Nothing else may become part of an address.
fn is_model_name(source: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    source.splitn(2, '/').all(is_part)
}
