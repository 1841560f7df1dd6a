//! One answer for each question, from the logits of all its excerpts.

use anyhow::{Result, ensure};

use super::excerpt::Excerpt;
use super::model::Model;
use crate::reader::Reader;
use crate::span;

pub struct Prediction {
    /// The best span of any excerpt.
    text: String,
    score: f32,
    /// The lowest of any excerpt, since those that miss the answer rightly decline.
    no_answer_score: f32,
}

impl Default for Prediction {
    fn default() -> Self {
        Self { text: String::new(), score: f32::MIN, no_answer_score: f32::MAX }
    }
}

impl Prediction {
    pub fn take_in(&mut self, excerpt: &Excerpt, logits: &[[f32; 2]]) {
        self.no_answer_score = self.no_answer_score.min(logits[0].iter().sum());
        let best = span::best(&logits[excerpt.passage_places()]);
        if let Some((score, span)) = best.filter(|(score, _)| *score > self.score) {
            (self.text, self.score) = (excerpt.quote(span).into(), score);
        }
    }

    /// By how much no answer outscores the best span.
    pub fn null_odds(&self) -> f32 {
        self.no_answer_score - self.score
    }

    /// Empty if it declines.
    pub fn answer(&self, threshold: f32) -> &str {
        if self.null_odds() > threshold { "" } else { &self.text }
    }
}

pub fn predict(model: &Model, excerpts: &[Excerpt]) -> Result<Vec<Prediction>> {
    let (mut predictions, mut is_finite) = (Vec::<Prediction>::new(), true);
    model.read(excerpts, |excerpt, logits| {
        is_finite &= logits[0].iter().all(|logit| logit.is_finite());
        predictions.resize_with(excerpt.question + 1, Prediction::default);
        predictions[excerpt.question].take_in(excerpt, logits);
    })?;
    ensure!(
        is_finite,
        "the logits are not finite: the model's weights are broken or have diverged"
    );
    Ok(predictions)
}
