//! Scores a model, and the baselines that it has to beat.

use anyhow::Result;
use tch::Device;

use crate::batch::Batch;
use crate::example::{Example, Span};
use crate::metrics::Score;
use crate::model::Model;

const BATCH_SIZE: usize = 32;
const MAX_ANSWER_TOKENS: usize = 30;

type Baseline = fn(&[Example]) -> Score;

pub const BASELINES: [(&str, Baseline); 2] = [
    ("first three tokens", |examples| rule(examples, |tokens| Some([0, 2.min(tokens - 1)]))),
    ("never answering", |examples| rule(examples, |_| None)),
];

pub fn model(model: &Model, examples: &[Example], device: Device) -> Result<Score> {
    let _no_grad = tch::no_grad_guard();
    let mut scores = Vec::new();
    for examples in Vec::from_iter(examples).chunks(BATCH_SIZE) {
        // The logits are read at once, so the search may as well wait and size itself.
        let (logits, search) = model.forward(&Batch::new(examples, None, device), None)?;
        search.map_or(Ok(()), |search| search.status.check())?;
        let logits = Vec::<f32>::try_from(logits.flatten(0, 2))?;
        for (example, logits) in examples.iter().zip(logits.chunks(logits.len() / examples.len())) {
            scores.push(score(example, best_span(logits.as_chunks().0)));
        }
    }
    Ok(Score::mean(&scores))
}

/// The span with the highest sum of start and end logit. The first row stands for no answer.
pub fn best_span(logits: &[[f32; 2]]) -> Option<Span> {
    let ([no_start, no_end], tokens) = logits.split_first()?;
    let mut best = (no_start + no_end, None);
    for (first, [start, _]) in tokens.iter().enumerate() {
        for (last, [_, end]) in tokens.iter().enumerate().skip(first).take(MAX_ANSWER_TOKENS) {
            if start + end > best.0 {
                best = (start + end, Some([first, last]));
            }
        }
    }
    best.1
}

/// Scores a guess made from a paragraph's number of tokens alone.
fn rule(examples: &[Example], guess: fn(usize) -> Option<Span>) -> Score {
    let scores = examples.iter().map(|example| score(example, guess(example.features.len())));
    Score::mean(&scores.collect::<Vec<_>>())
}

fn score(example: &Example, span: Option<Span>) -> Score {
    Score::of(span.map_or("", |span| example.passage.quote(span)), &example.answers)
}
