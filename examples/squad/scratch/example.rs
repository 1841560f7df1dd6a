//! Turns articles into tokens, features and answer spans.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::rc::Rc;

use unicode_segmentation::UnicodeSegmentation;

use crate::dataset::Question;
use crate::span::{self, Span};
use crate::split::Split;

pub const FEATURES: usize = 6;
/// The id of a word that training never saw.
pub const UNKNOWN: i64 = 0;

/// A paragraph, shared by its questions.
pub struct Passage {
    text: String,
    /// Each token's bytes in `text`.
    tokens: Vec<Range<usize>>,
    pub word_ids: Vec<i64>,
}

pub struct Example {
    pub passage: Rc<Passage>,
    pub question_ids: Vec<i64>,
    /// One row per token of the passage.
    pub features: Vec<[f32; FEATURES]>,
    /// The first answer, or `None` if there is none.
    pub span: Option<Span>,
    pub answers: Vec<String>,
}

pub struct Corpus {
    /// The training articles' words, sorted. A word's id is its index plus one.
    pub vocabulary: Vec<String>,
    pub training: Vec<Example>,
    pub held_out: Vec<Example>,
}

impl Corpus {
    /// Takes the articles from last to first, the order in which stored runs shuffled them.
    pub fn new(split: &Split) -> Self {
        let paragraphs = |held_out: bool| {
            let side = if held_out { &split.held_out } else { &split.training };
            side.iter().rev().flat_map(|article| &article.paragraphs)
        };
        let texts = paragraphs(false).flat_map(|paragraph| {
            paragraph.qas.iter().map(|qa| &qa.question).chain([&paragraph.context])
        });
        let vocabulary = Vec::from_iter(BTreeSet::from_iter(texts.flat_map(|text| words(text))));
        let examples = |held_out| {
            let examples = paragraphs(held_out).flat_map(|paragraph| {
                let passage = Rc::new(Passage::new(&paragraph.context, &vocabulary));
                let vocabulary = &vocabulary;
                paragraph.qas.iter().map(move |qa| Example::new(&passage, qa, vocabulary))
            });
            examples.collect()
        };
        Self { training: examples(false), held_out: examples(true), vocabulary }
    }
}

impl Passage {
    fn new(text: &str, vocabulary: &[String]) -> Self {
        Self { text: text.into(), tokens: tokens(text).collect(), word_ids: ids(text, vocabulary) }
    }

    /// The paragraph's own text for a span, spaces and all.
    pub fn quote(&self, [first, last]: Span) -> &str {
        &self.text[self.tokens[first].start..self.tokens[last].end]
    }
}

impl Example {
    fn new(passage: &Rc<Passage>, question: &Question, vocabulary: &[String]) -> Self {
        let bytes = question.answers.first().and_then(|answer| answer.bytes_in(&passage.text));
        Self {
            passage: passage.clone(),
            question_ids: ids(&question.question, vocabulary),
            features: features(passage, &question.question),
            span: bytes.and_then(|bytes| span::covering(&passage.tokens, bytes)),
            answers: question.answer_texts(),
        }
    }
}

/// Words and punctuation by Unicode's rules, as byte ranges.
fn tokens(text: &str) -> impl Iterator<Item = Range<usize>> {
    let pieces = text.split_word_bound_indices().filter(|(_, piece)| !piece.trim().is_empty());
    pieces.map(|(start, piece)| start..start + piece.len())
}

fn words(text: &str) -> impl Iterator<Item = String> {
    tokens(text).map(|token| text[token].to_lowercase())
}

fn ids(text: &str, vocabulary: &[String]) -> Vec<i64> {
    let id = |word| vocabulary.binary_search(&word).map_or(UNKNOWN, |index| index as i64 + 1);
    words(text).map(id).collect()
}

/// What can be said of a token without knowing its word, and so carries over to new articles.
fn features(passage: &Passage, question: &str) -> Vec<[f32; FEATURES]> {
    let stem = |word: &str| word.chars().take(5).collect::<String>();
    let asked: BTreeSet<_> = words(question).map(|word| stem(&word)).collect();
    let stems: Vec<_> = words(&passage.text).map(|word| stem(&word)).collect();
    let mut occurrences = HashMap::<&str, f32>::new();
    for stem in &stems {
        *occurrences.entry(stem).or_default() += 1.0;
    }
    let row = |(token, stem): (&Range<usize>, &String)| {
        let token = &passage.text[token.clone()];
        let is_asked = f32::from(asked.contains(stem));
        [
            is_asked,
            is_asked / occurrences[stem.as_str()],
            f32::from(token.starts_with(char::is_uppercase)),
            f32::from(token.contains(char::is_numeric)),
            f32::from(!token.contains(char::is_alphanumeric)),
            token.chars().count().min(10) as f32 / 10.0,
        ]
    };
    passage.tokens.iter().zip(&stems).map(row).collect()
}
