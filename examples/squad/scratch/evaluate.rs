//! Scores a model, and the baselines that it has to beat.

use anyhow::Result;

use super::example::Example;
use super::model::Model;
use crate::metrics::Score;
use crate::reader::Reader;
use crate::span::{self, Span};

type Baseline = fn(&[Example]) -> Score;

pub const BASELINES: [(&str, Baseline); 2] = [
    ("first three tokens", |examples| rule(examples, |tokens| Some([0, 2.min(tokens - 1)]))),
    ("never answering", |examples| rule(examples, |_| None)),
];

pub fn model(model: &Model, examples: &[Example]) -> Result<Score> {
    let mut scores = Vec::new();
    model.read(examples, |example, logits| scores.push(score(example, answer(logits))))?;
    Ok(Score::mean(&scores))
}

/// The best span, unless the first row, which stands for no answer, is better.
pub fn answer(logits: &[[f32; 2]]) -> Option<Span> {
    let ([no_start, no_end], tokens) = logits.split_first()?;
    span::best(tokens).filter(|(sum, _)| *sum > no_start + no_end).map(|(_, span)| span)
}

/// Scores a guess made from a paragraph's number of tokens alone.
fn rule(examples: &[Example], guess: fn(usize) -> Option<Span>) -> Score {
    let scores = examples.iter().map(|example| score(example, guess(example.features.len())));
    Score::mean(&scores.collect::<Vec<_>>())
}

fn score(example: &Example, span: Option<Span>) -> Score {
    Score::of(span.map_or("", |span| example.passage.quote(span)), &example.answers)
}
