//! The encoder of BERT and DistilBERT, with the head for question answering.
//!
//! Matrix products run in the kind of the attention bias. Weights, norms, residuals and logits stay
//! in float32. tch's own autocast offers float16 only, which would need the loss scaled.

use anyhow::Result;
use tch::{Device, Kind, Tensor};

use super::batch::Batch;
use super::config::{Config, Family};
use super::weights::{HEAD, Weights};

pub struct Bert {
    config: Config,
    words: Tensor,
    positions: Tensor,
    /// DistilBERT has none.
    segments: Option<Tensor>,
    norm: Norm,
    layers: Vec<Layer>,
    head: Linear,
}

struct Layer {
    query_key_value: [Linear; 3],
    attention_output: Linear,
    attention_norm: Norm,
    hidden: Linear,
    output: Linear,
    output_norm: Norm,
}

struct Linear {
    weight: Tensor,
    bias: Tensor,
}

struct Norm {
    weight: Tensor,
    bias: Tensor,
    epsilon: f64,
}

impl Bert {
    pub fn new(config: &Config, weights: &mut Weights) -> Result<Self> {
        let width = config.hidden_size;
        let mut table = |name, rows: u32| {
            weights
                .take(&format!("embeddings.{name}_embeddings.weight"), &[rows.into(), width.into()])
        };
        let has_segments = config.model_type == Family::Bert;
        let segments =
            has_segments.then(|| table("token_type", config.type_vocab_size.unwrap_or(2)));
        Ok(Self {
            segments: segments.transpose()?,
            words: table("word", config.vocab_size)?,
            positions: table("position", config.max_position_embeddings)?,
            norm: Norm::new(weights, "embeddings.LayerNorm", config)?,
            layers: (0..config.num_hidden_layers)
                .map(|index| Layer::new(weights, index, config))
                .collect::<Result<_>>()?,
            head: Linear::new(weights, HEAD, width, 2)?,
            config: config.clone(),
        })
    }

    pub fn device(&self) -> Device {
        self.words.device()
    }

    /// `[B, L, 2]` start and end logits. `sight` is added to every attention score.
    pub fn forward(&self, batch: &Batch, sight: &Tensor, is_training: bool) -> Tensor {
        let look_up = |table, ids: &Tensor| Tensor::embedding(table, ids, -1, false, false);
        // Padding alone can lie past the last position.
        let places = Tensor::arange(batch.length(), (Kind::Int64, self.device()));
        let places = places.clamp_max(i64::from(self.config.max_position_embeddings) - 1);
        let mut tokens = look_up(&self.words, &batch.ids) + look_up(&self.positions, &places);
        if let Some(segments) = &self.segments {
            tokens += look_up(segments, &batch.segments);
        }
        tokens = self.norm.forward(&tokens).dropout(self.config.hidden_dropout_prob, is_training);
        for layer in &self.layers {
            tokens = layer.forward(&tokens, sight, &self.config, is_training);
        }
        let logits = self.head.forward(&tokens.dropout(self.config.qa_dropout, is_training));
        logits.masked_fill(&batch.is_padding.unsqueeze(2), f64::NEG_INFINITY)
    }
}

impl Layer {
    fn new(weights: &mut Weights, index: u32, config: &Config) -> Result<Self> {
        let names = config.model_type.names();
        let in_layer = |name| format!("{}.{index}.{name}", names.layers);
        let [query, key, value, attention_output, attention_norm] = names.attention.map(in_layer);
        let [hidden, output, output_norm] = names.feed_forward.map(in_layer);
        let (width, inner) = (config.hidden_size, config.intermediate_size);
        let mut square = |name: String| Linear::new(weights, &name, width, width);
        Ok(Self {
            query_key_value: [square(query)?, square(key)?, square(value)?],
            attention_output: square(attention_output)?,
            attention_norm: Norm::new(weights, &attention_norm, config)?,
            hidden: Linear::new(weights, &hidden, width, inner)?,
            output: Linear::new(weights, &output, inner, width)?,
            output_norm: Norm::new(weights, &output_norm, config)?,
        })
    }

    fn forward(
        &self,
        tokens: &Tensor,
        sight: &Tensor,
        config: &Config,
        is_training: bool,
    ) -> Tensor {
        let heads = i64::from(config.num_attention_heads);
        let input = tokens.to_kind(sight.kind());
        let [query, key, value] = (self.query_key_value.each_ref())
            .map(|linear| linear.forward(&input).unflatten(2, [heads, -1]).transpose(1, 2));
        let scale = f64::from(config.hidden_size / config.num_attention_heads).powf(-0.5);
        let scores = (query * scale).matmul(&key.transpose(2, 3)) + sight;
        let shares =
            scores.softmax(3, None).dropout(config.attention_probs_dropout_prob, is_training);
        let attended =
            self.attention_output.forward(&shares.matmul(&value).transpose(1, 2).flatten(2, 3));
        let drops_here = is_training && config.model_type == Family::Bert;
        let attended = attended.dropout(config.hidden_dropout_prob, drops_here);
        let tokens = self.attention_norm.forward(&(tokens + attended));

        let hidden = self.hidden.forward(&tokens.to_kind(sight.kind())).gelu("none");
        let output = self.output.forward(&hidden).dropout(config.hidden_dropout_prob, is_training);
        self.output_norm.forward(&(tokens + output))
    }
}

impl Linear {
    fn new(weights: &mut Weights, name: &str, inputs: u32, outputs: u32) -> Result<Self> {
        let weight = weights.take(&format!("{name}.weight"), &[outputs.into(), inputs.into()])?;
        Ok(Self { weight, bias: weights.take(&format!("{name}.bias"), &[outputs.into()])? })
    }

    /// In the kind of `input`.
    fn forward(&self, input: &Tensor) -> Tensor {
        input.linear(&self.weight.to_kind(input.kind()), Some(self.bias.to_kind(input.kind())))
    }
}

impl Norm {
    fn new(weights: &mut Weights, name: &str, config: &Config) -> Result<Self> {
        let mut take = |part| weights.take(&format!("{name}.{part}"), &[config.hidden_size.into()]);
        let epsilon = config.layer_norm_eps.unwrap_or(1e-12);
        Ok(Self { weight: take("weight")?, bias: take("bias")?, epsilon })
    }

    fn forward(&self, input: &Tensor) -> Tensor {
        input.layer_norm(
            self.weight.size(),
            Some(&self.weight),
            Some(&self.bias),
            self.epsilon,
            false,
        )
    }
}
