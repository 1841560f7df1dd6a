//! Answers as runs of tokens.

use std::ops::Range;

const MAX_ANSWER_TOKENS: usize = 30;

/// The first and the last token of an answer.
pub type Span = [usize; 2];

/// The tokens that overlap `bytes`, if any do.
pub fn covering(tokens: &[Range<usize>], bytes: Range<usize>) -> Option<Span> {
    let first = tokens.partition_point(|token| token.end <= bytes.start);
    let end = tokens.partition_point(|token| token.start < bytes.end);
    (first < end).then(|| [first, end - 1])
}

/// The highest finite sum of a start and an end logit, and its span.
pub fn best(logits: &[[f32; 2]]) -> Option<(f32, Span)> {
    let mut best = (f32::NEG_INFINITY, None);
    for (first, [start, _]) in logits.iter().enumerate() {
        for (last, [_, end]) in logits.iter().enumerate().skip(first).take(MAX_ANSWER_TOKENS) {
            if start + end > best.0 {
                best = (start + end, Some([first, last]));
            }
        }
    }
    best.1.map(|span| (best.0, span))
}
