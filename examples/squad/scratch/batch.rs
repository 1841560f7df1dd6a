//! Examples as tensors. Each example is one system of the neighbour search.

use fastrand::Rng;
use tch::{Device, Kind, Tensor};

use super::example::{Example, FEATURES, UNKNOWN};
use crate::reader;

/// The share of paragraph words hidden in training, so that the model learns to meet unknown ones.
const WORD_DROPOUT: f32 = 0.1;

/// The paragraphs are concatenated without padding: `T` tokens of `B` examples.
pub struct Batch {
    /// `[T]`
    pub words: Tensor,
    /// `[T, FEATURES]`
    pub features: Tensor,
    /// `[T]`: each token's example, which is the search's batch index.
    pub example: Tensor,
    /// `[T]`: each token's place in its paragraph.
    pub place: Tensor,
    /// `[B, Q]`, padded with unknown words.
    pub question_words: Tensor,
    /// `[B, Q, 1]`: weights that average over a question, and are zero at padding.
    pub question_weights: Tensor,
    /// `[B, 2]`: one more than the answer's first and last place, or 0 for no answer.
    targets: Tensor,
    /// The tokens of the longest paragraph.
    longest: i64,
}

impl Batch {
    /// Hides some words if given `dropout`.
    pub fn new(examples: &[&Example], dropout: Option<&mut Rng>, device: Device) -> Self {
        let longest_question = examples.iter().map(|e| e.question_ids.len()).max().unwrap_or(0);
        let (mut words, mut features, mut owners, mut places) = (vec![], vec![], vec![], vec![]);
        let (mut question_words, mut question_weights, mut targets) = (vec![], vec![], vec![]);
        for (index, example) in (0i64..).zip(examples) {
            words.extend(&example.passage.word_ids);
            features.extend(example.features.as_flattened());
            owners.resize(words.len(), index);
            places.extend(0..example.features.len() as i64);
            let asked = &example.question_ids;
            for slot in 0..longest_question {
                question_words.push(asked.get(slot).copied().unwrap_or(UNKNOWN));
                question_weights.push(f32::from(slot < asked.len()) / asked.len() as f32);
            }
            targets.extend(example.span.map_or([0; 2], |span| span.map(|at| at as i64 + 1)));
        }
        if let Some(rng) = dropout {
            words.iter_mut().filter(|_| rng.f32() < WORD_DROPOUT).for_each(|word| *word = UNKNOWN);
        }

        let integers = |values: &[i64]| Tensor::from_slice(values).to(device);
        let floats = |values: &[f32]| Tensor::from_slice(values).to(device);
        let size = examples.len() as i64;
        Self {
            words: integers(&words),
            features: floats(&features).view([-1, FEATURES as i64]),
            example: integers(&owners),
            place: integers(&places),
            question_words: integers(&question_words).view([size, -1]),
            question_weights: floats(&question_weights).view([size, -1, 1]),
            targets: integers(&targets).view([size, 2]),
            longest: places.iter().max().map_or(0, |last| last + 1),
        }
    }

    /// Lays `[T, 2]` logits out as `[B, 1 + longest, 2]`. Place 0 stands for no answer and has the
    /// logit 0, so it wins when no token is convincing.
    pub fn by_example(&self, logits: &Tensor) -> Tensor {
        let shape = [self.targets.size()[0], self.longest, 2];
        Tensor::full(shape, f64::NEG_INFINITY, (Kind::Float, logits.device()))
            .index_put(&[Some(&self.example), Some(&self.place)], logits, false)
            .constant_pad_nd([0, 0, 1, 0])
    }
}

impl reader::Batch for Batch {
    fn tokens(&self) -> usize {
        self.words.numel()
    }

    fn targets(&self) -> &Tensor {
        &self.targets
    }
}
