//! A reader whose tokens are points in space, and attend to the tokens within a cutoff.

use examples_common::layers::linear;
use fastrand::Rng;
use serde_json::Value;
use tch::nn::{self, Module};
use tch::{Device, Kind, Tensor};

use super::batch::Batch;
use super::example::{Example, FEATURES};
use super::placement::{Neighbors, Placement};
use crate::reader::{Reader, Search};

/// Where along the text each head starts out looking.
const HEAD_OFFSETS: [f32; 6] = [-4.0, -2.0, -1.0, 1.0, 2.0, 4.0];
const HEADS: i64 = HEAD_OFFSETS.len() as i64;
const LAYERS: usize = 2;

pub struct Model {
    words: nn::Embedding,
    features: nn::Linear,
    question: nn::Linear,
    /// `None` in the model without neighbour attention.
    placement: Option<Placement>,
    layers: Vec<Layer>,
    start_and_end: nn::Sequential,
    head_width: usize,
}

struct Layer {
    attention: Option<Attention>,
    feed_forward: nn::Sequential,
}

struct Attention {
    norm: nn::LayerNorm,
    scores: nn::Linear,
    values: nn::Linear,
    output: nn::Linear,
    offsets: Tensor,
    sharpness: Tensor,
}

impl Model {
    pub fn new(path: &nn::Path, vocabulary: usize, head_width: usize, attends: bool) -> Self {
        let width = HEADS * head_width as i64;
        let small = nn::EmbeddingConfig {
            ws_init: nn::Init::Randn { mean: 0.0, stdev: 0.3 },
            ..Default::default()
        };
        let layer = |index| {
            let path = path / "layers" / index;
            Layer {
                attention: attends.then(|| Attention::new(&(&path / "attention"), width)),
                feed_forward: perceptron(&(&path / "feed_forward"), width, width),
            }
        };
        Self {
            words: nn::embedding(path / "words", vocabulary as i64 + 1, width, small),
            features: linear(path / "features", FEATURES as i64, width),
            question: linear(path / "question", width, 2 * width),
            placement: attends.then(|| Placement::new(&(path / "placement"), width)),
            layers: (0..LAYERS).map(layer).collect(),
            start_and_end: perceptron(&(path / "start_and_end"), width, 2),
            head_width,
        }
    }

    /// The question, as the mean of its words, scales and shifts every token.
    fn embed(&self, batch: &Batch) -> Tensor {
        let question = self.words.forward(&batch.question_words) * &batch.question_weights;
        let question = self.question.forward(&question.sum_dim_intlist(1, false, Kind::Float));
        let scale_and_shift = question.index_select(0, &batch.example).chunk(2, 1);
        let tokens = self.words.forward(&batch.words) + self.features.forward(&batch.features);
        tokens * (&scale_and_shift[0] + 1.0) + &scale_and_shift[1]
    }
}

impl Reader for Model {
    type Example = Example;
    type Batch = Batch;

    fn name(&self) -> String {
        if self.placement.is_some() { "neighbour attention" } else { "no neighbour attention" }
            .into()
    }

    fn settings(&self) -> Vec<(&'static str, Value)> {
        vec![("head_width", self.head_width.into())]
    }

    fn device(&self) -> Device {
        self.words.ws.device()
    }

    fn batch(&self, examples: &[&Example], dropout: Option<&mut Rng>) -> Batch {
        Batch::new(examples, dropout, self.device())
    }

    fn forward(
        &self,
        batch: &Batch,
        capacity: Option<usize>,
    ) -> tch_neighbors::Result<(Tensor, Option<Search>)> {
        let mut tokens = self.embed(batch);
        let (neighbors, search) = (self.placement.as_ref())
            .map(|placement| placement.search(&tokens, batch, capacity))
            .transpose()?
            .unzip();
        for layer in &self.layers {
            if let Some((attention, neighbors)) = layer.attention.as_ref().zip(neighbors.as_ref()) {
                tokens = &tokens + attention.forward(&tokens, neighbors);
            }
            tokens = &tokens + layer.feed_forward.forward(&tokens);
        }
        Ok((batch.by_example(&self.start_and_end.forward(&tokens)), search))
    }
}

impl Attention {
    fn new(path: &nn::Path, width: i64) -> Self {
        let offsets = Tensor::from_slice(&HEAD_OFFSETS);
        Self {
            norm: nn::layer_norm(path / "norm", vec![width], Default::default()),
            scores: linear(path / "scores", width, 2 * HEADS),
            values: linear(path / "values", width, width),
            output: linear(path / "output", width, width),
            sharpness: path.var_copy("sharpness", &offsets.abs().reciprocal()),
            offsets: path.var_copy("offsets", &offsets),
        }
    }

    /// Additive attention, as in graph attention networks, weighted by distance.
    fn forward(&self, tokens: &Tensor, neighbors: &Neighbors) -> Tensor {
        let Neighbors { i, j, ahead, closeness } = neighbors;
        let tokens = self.norm.forward(tokens);
        // Bounded scores cannot overflow `exp`, which saves the softmax a pass for its maximum.
        let scores = (self.scores.forward(&tokens).tanh() * 3.0).chunk(2, 1);
        let off_target = ((ahead - &self.offsets) * &self.sharpness).square();
        let content = scores[0].index_select(0, i) + scores[1].index_select(0, j);
        let weights = (content - off_target).exp() * closeness;
        // The 1 lets a head attend to nothing, and keeps a token without neighbours finite.
        let totals = scores[0].ones_like().index_add(0, i, &weights);

        let values = self.values.forward(&tokens);
        let messages = values.index_select(0, j).unflatten(1, [HEADS, -1]) * weights.unsqueeze(2);
        let sums = values.zeros_like().index_add(0, i, &messages.flatten(1, 2));
        self.output.forward(&(sums.unflatten(1, [HEADS, -1]) / totals.unsqueeze(2)).flatten(1, 2))
    }
}

fn perceptron(path: &nn::Path, width: i64, outputs: i64) -> nn::Sequential {
    nn::seq()
        .add(nn::layer_norm(path / "norm", vec![width], Default::default()))
        .add(linear(path / "hidden", width, 2 * width))
        .add_fn(Tensor::relu)
        .add(linear(path / "output", 2 * width, outputs))
}
