//! The `config.json` of a BERT or a DistilBERT. The two differ in little but their names.

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Family {
    Bert,
    DistilBert,
}

/// In BERT's words, with DistilBERT's as aliases.
#[derive(Clone, Deserialize)]
pub struct Config {
    pub model_type: Family,
    pub vocab_size: u32,
    pub max_position_embeddings: u32,
    #[serde(alias = "dim")]
    pub hidden_size: u32,
    #[serde(alias = "hidden_dim")]
    pub intermediate_size: u32,
    #[serde(alias = "n_heads")]
    pub num_attention_heads: u32,
    #[serde(alias = "n_layers")]
    pub num_hidden_layers: u32,
    #[serde(alias = "activation")]
    hidden_act: String,
    #[serde(alias = "dropout")]
    pub hidden_dropout_prob: f64,
    #[serde(alias = "attention_dropout")]
    pub attention_probs_dropout_prob: f64,
    #[serde(default)]
    pub qa_dropout: f64,
    pub layer_norm_eps: Option<f64>,
    pub type_vocab_size: Option<u32>,
    position_embedding_type: Option<String>,
    /// This example's own key: the `--window` that the model was tuned with.
    pub neighbor_window: Option<usize>,
}

/// What a family calls the parts of a layer.
pub struct Names {
    pub prefix: &'static str,
    pub class: &'static str,
    pub layers: &'static str,
    /// Query, key, value, output and norm.
    pub attention: [&'static str; 5],
    /// Hidden, output and norm.
    pub feed_forward: [&'static str; 3],
}

impl Family {
    pub fn names(self) -> Names {
        match self {
            Self::Bert => Names {
                prefix: "bert.",
                class: "BertForQuestionAnswering",
                layers: "encoder.layer",
                attention: [
                    "attention.self.query",
                    "attention.self.key",
                    "attention.self.value",
                    "attention.output.dense",
                    "attention.output.LayerNorm",
                ],
                feed_forward: ["intermediate.dense", "output.dense", "output.LayerNorm"],
            },
            Self::DistilBert => Names {
                prefix: "distilbert.",
                class: "DistilBertForQuestionAnswering",
                layers: "transformer.layer",
                attention: [
                    "attention.q_lin",
                    "attention.k_lin",
                    "attention.v_lin",
                    "attention.out_lin",
                    "sa_layer_norm",
                ],
                feed_forward: ["ffn.lin1", "ffn.lin2", "output_layer_norm"],
            },
        }
    }
}

impl Config {
    /// Refuses what `Bert` would compute wrongly.
    pub fn parse(json: &Value) -> Result<Self> {
        let family = &json["model_type"];
        ensure!(
            Family::deserialize(family).is_ok(),
            "expected the model_type \"bert\" or \"distilbert\", got {family}"
        );
        let config: Self = serde_path_to_error::deserialize(json)?;
        let Self { hidden_act, hidden_size, num_attention_heads: heads, .. } = &config;
        ensure!(hidden_act == "gelu", "expected the activation \"gelu\", got {hidden_act:?}");
        let positions = config.position_embedding_type.as_deref().unwrap_or("absolute");
        ensure!(positions == "absolute", "expected absolute position embeddings, got {positions}");
        ensure!(json["is_decoder"] != true, "expected an encoder, but is_decoder is true");
        ensure!(
            *hidden_size > 0 && hidden_size.is_multiple_of(*heads),
            "{heads} heads do not divide a width of {hidden_size}"
        );
        let Self { hidden_dropout_prob, attention_probs_dropout_prob, qa_dropout, .. } = config;
        for share in [hidden_dropout_prob, attention_probs_dropout_prob, qa_dropout] {
            ensure!(
                (0.0..1.0).contains(&share),
                "expected a dropout from 0 to below 1, got {share}"
            );
        }
        let segments = config.type_vocab_size.unwrap_or(2);
        ensure!(segments >= 2, "expected a type_vocab_size of at least 2, got {segments}");
        Ok(config)
    }
}
