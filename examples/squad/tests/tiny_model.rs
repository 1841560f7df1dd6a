//! A hub with one tiny DistilBERT, so that the tests need no network.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use examples_common::hub::{Hub, Token, Tokenizer};
use serde_json::json;
use tch::Tensor;
use tch::kind::FLOAT_CPU;
use tempfile::{TempDir, tempdir};
use unicode_segmentation::UnicodeSegmentation;

use super::{SMALL, arguments, own_generator, write};
use crate::pretrained;

const VOCABULARY: u32 = 1000;
const WIDTH: i64 = 32;

/// A folder with the model in `hub/`, and `small.json`. It is the output folder too.
pub struct TinyHub(TempDir);

/// A token is a word, and its id a hash.
struct Words;

impl TinyHub {
    pub fn new() -> Self {
        let hub = Self(tempdir().unwrap());
        write(hub.path(), "small.json", SMALL);
        let folder = hub.path().join("hub");
        fs::create_dir(&folder).unwrap();
        let config = json!({
            "model_type": "distilbert", "vocab_size": VOCABULARY, "max_position_embeddings": 390,
            "dim": WIDTH, "hidden_dim": WIDTH, "n_heads": 2, "n_layers": 1, "activation": "gelu",
            "dropout": 0.1, "attention_dropout": 0.1,
        });
        write(&folder, "config.json", config.to_string());
        write(&folder, "tokenizer.json", "{}");
        Tensor::write_safetensors(&weights(), folder.join("model.safetensors")).unwrap();
        hub
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn run(&self, flags: &str) -> Result<Option<String>> {
        let (_generator, arguments) = (own_generator(), arguments(self.path(), flags)?);
        let flags = &arguments.pretrained;
        pretrained::run(&arguments.job, flags, flags.pretrained.as_ref().unwrap(), self)
    }
}

/// Those of a bare encoder: no prefix and no head.
fn weights() -> Vec<(String, Tensor)> {
    let _generator = own_generator();
    tch::manual_seed(0);
    let matrix = |rows| Tensor::randn([rows, WIDTH], FLOAT_CPU) * 0.1;
    let mut weights = vec![
        ("embeddings.word_embeddings.weight".into(), matrix(VOCABULARY.into())),
        ("embeddings.position_embeddings.weight".into(), matrix(390)),
    ];
    let in_layer = "attention.q_lin attention.k_lin attention.v_lin attention.out_lin ffn.lin1 \
                    ffn.lin2 sa_layer_norm output_layer_norm";
    let in_layer = in_layer.split(' ').map(|name| format!("transformer.layer.0.{name}"));
    for name in in_layer.chain(["embeddings.LayerNorm".into()]) {
        let weight =
            if name.ends_with("orm") { Tensor::ones(WIDTH, FLOAT_CPU) } else { matrix(WIDTH) };
        weights.push((format!("{name}.weight"), weight));
        weights.push((format!("{name}.bias"), Tensor::zeros(WIDTH, FLOAT_CPU)));
    }
    weights
}

impl Hub for TinyHub {
    fn fetch(&self, model: &str, file: &str) -> Result<PathBuf> {
        let path = self.path().join("hub").join(file);
        ensure!(model != "out/of-reach" && path.exists(), "no route");
        Ok(path)
    }

    fn tokenizer(&self, _: &Path) -> Result<Box<dyn Tokenizer>> {
        Ok(Box::new(Words))
    }
}

impl Tokenizer for Words {
    fn split(&self, text: &str) -> Result<Vec<Token>> {
        let token = |(start, word): (usize, &str)| Token {
            id: 3 + word.bytes().fold(0, |id, byte| (id * 31 + u32::from(byte)) % (VOCABULARY - 3)),
            bytes: start..start + word.len(),
        };
        Ok(text.unicode_word_indices().map(token).collect())
    }

    fn id_of(&self, token: &str) -> Option<u32> {
        Some(if token == "[CLS]" { 1 } else { 2 })
    }
}
