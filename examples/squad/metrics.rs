//! Exact match and F1, as the SQuAD v2.0 evaluation script defines them.

use std::fmt;

/// Both in per cent.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Score {
    pub exact_match: f64,
    pub f1: f64,
}

impl Score {
    /// Against the closest of `answers`. Without any, only the empty prediction is right.
    pub fn of(prediction: &str, answers: &[String]) -> Self {
        let prediction = normalised_words(prediction);
        let mut answers: Vec<_> = answers.iter().map(|answer| normalised_words(answer)).collect();
        answers.retain(|words| !words.is_empty());
        if answers.is_empty() {
            answers.push(Vec::new());
        }
        Self {
            exact_match: 100.0 * f64::from(answers.contains(&prediction)),
            f1: 100.0 * answers.iter().map(|answer| f1(&prediction, answer)).fold(0.0, f64::max),
        }
    }

    pub fn mean(scores: &[Self]) -> Self {
        let mean = |of: fn(&Self) -> f64| scores.iter().map(of).sum::<f64>() / scores.len() as f64;
        Self { exact_match: mean(|score| score.exact_match), f1: mean(|score| score.f1) }
    }
}

impl fmt::Display for Score {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:.1} / {:.1}", self.exact_match, self.f1)
    }
}

/// In lower case, without ASCII punctuation and without articles.
fn normalised_words(text: &str) -> Vec<String> {
    let text = text.to_lowercase().replace(|c: char| c.is_ascii_punctuation(), "");
    // An article also counts as one beside other punctuation, such as a curly quote.
    let is_boundary = |c: char| !c.is_alphanumeric();
    let mut kept = String::new();
    for piece in text.split_inclusive(is_boundary) {
        match piece.trim_end_matches(is_boundary) {
            article @ ("a" | "an" | "the") => kept.extend([" ", &piece[article.len()..]]),
            _ => kept += piece,
        }
    }
    kept.split_whitespace().map(String::from).collect()
}

fn f1(prediction: &[String], answer: &[String]) -> f64 {
    if prediction.is_empty() || answer.is_empty() {
        return f64::from(prediction == answer);
    }
    let mut unmatched: Vec<_> = answer.iter().collect();
    for word in prediction {
        if let Some(index) = unmatched.iter().position(|&other| other == word) {
            unmatched.swap_remove(index);
        }
    }
    let shared = answer.len() - unmatched.len();
    2.0 * shared as f64 / (prediction.len() + answer.len()) as f64
}
