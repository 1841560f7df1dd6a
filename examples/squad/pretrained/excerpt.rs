//! Cuts questions and passages into what the model reads: `[CLS] question [SEP] excerpt [SEP]`.

use std::ops::Range;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use examples_common::hub::{Token, Tokenizer};

use super::config::Config;
use crate::dataset::{Article, Question};
use crate::span::{self, Span};

const MAX_QUESTION_TOKENS: usize = 64;
const SPECIAL_TOKENS: usize = 3;

/// A paragraph. Its questions share it, which keeps a large file small in memory.
struct Passage {
    text: String,
    ids: Vec<u32>,
    /// Each token's bytes in `text`.
    tokens: Vec<Range<usize>>,
}

/// A question with as much of its passage as the model reads at once.
pub struct Excerpt {
    /// The question's index among all that were cut together.
    pub question: usize,
    /// `[CLS] question [SEP]`
    pub opening: Rc<[u32]>,
    passage: Rc<Passage>,
    /// Its tokens in the passage.
    range: Range<usize>,
    /// The places of the answer's start and end, or those of `[CLS]` unless all of it is here.
    pub target: Span,
}

pub struct Cutter<'a> {
    tokenizer: &'a dyn Tokenizer,
    vocabulary: u32,
    start: u32,
    separator: u32,
    max_length: usize,
    overlap: usize,
}

impl Excerpt {
    pub fn ids(&self) -> impl Iterator<Item = u32> {
        let passage = &self.passage.ids[self.range.clone()];
        self.opening.iter().chain(passage).chain(self.opening.last()).copied()
    }

    /// Where the passage's tokens are among `ids`.
    pub fn passage_places(&self) -> Range<usize> {
        self.opening.len()..self.opening.len() + self.range.len()
    }

    /// The passage's own text for a span, which counts from the first of `passage_places`.
    pub fn quote(&self, [first, last]: Span) -> &str {
        let tokens = &self.passage.tokens[self.range.clone()];
        &self.passage.text[tokens[first].start..tokens[last].end]
    }
}

impl<'a> Cutter<'a> {
    pub fn new(
        tokenizer: &'a dyn Tokenizer,
        config: &Config,
        max_length: usize,
        overlap: usize,
    ) -> Result<Self> {
        let (vocabulary, most) = (config.vocab_size, config.max_position_embeddings as usize);
        ensure!(
            (SPECIAL_TOKENS + 2..=most).contains(&max_length),
            "--max-length: expected {} to {most} for this model, got {max_length}",
            SPECIAL_TOKENS + 2
        );
        let special = |token| {
            let id = tokenizer.id_of(token).filter(|&id| id < vocabulary);
            id.with_context(|| format!("the tokenizer has no {token} that the model knows"))
        };
        let (start, separator) = (special("[CLS]")?, special("[SEP]")?);
        Ok(Self { tokenizer, vocabulary, start, separator, max_length, overlap })
    }

    /// At least one excerpt for each question, in order.
    pub fn cut(&self, articles: &[Article]) -> Result<Vec<Excerpt>> {
        let (mut excerpts, mut index) = (Vec::new(), 0);
        for paragraph in articles.iter().flat_map(|article| &article.paragraphs) {
            let (ids, tokens) = self.split(&paragraph.context)?;
            let passage = Rc::new(Passage { text: paragraph.context.clone(), ids, tokens });
            for question in &paragraph.qas {
                excerpts.extend(self.cut_one(index, question, &passage)?);
                index += 1;
            }
        }
        Ok(excerpts)
    }

    fn cut_one(
        &self,
        index: usize,
        asked: &Question,
        passage: &Rc<Passage>,
    ) -> Result<Vec<Excerpt>> {
        let (mut question, _) = self.split(&asked.question)?;
        question.truncate(MAX_QUESTION_TOKENS.min((self.max_length - SPECIAL_TOKENS) / 2));
        let opening: Rc<[u32]> = [&[self.start], &question[..], &[self.separator]].concat().into();
        let bytes = asked.answers.first().and_then(|answer| answer.bytes_in(&passage.text));
        let answer = bytes.and_then(|bytes| span::covering(&passage.tokens, bytes));

        let room = self.max_length - SPECIAL_TOKENS - question.len();
        let (overlap, length) = (self.overlap.min(room / 2), passage.ids.len());
        let starts = (0..length.saturating_sub(overlap).max(1)).step_by(room - overlap);
        let excerpt = |start: usize| {
            let range = start..length.min(start + room);
            let inside = answer.filter(|span| span.iter().all(|token| range.contains(token)));
            let target = inside.map_or([0; 2], |span| span.map(|at| at - start + opening.len()));
            Excerpt {
                question: index,
                opening: opening.clone(),
                passage: passage.clone(),
                range,
                target,
            }
        };
        Ok(starts.map(excerpt).collect())
    }

    fn split(&self, text: &str) -> Result<(Vec<u32>, Vec<Range<usize>>)> {
        let tokens = self.tokenizer.split(text)?;
        // On a GPU, such an id would be a device-side assert.
        ensure!(
            tokens.iter().all(|token| token.id < self.vocabulary),
            "the tokenizer has more than the model's {} tokens; is it another model's?",
            self.vocabulary
        );
        Ok(tokens.into_iter().map(|Token { id, bytes }| (id, bytes)).unzip())
    }
}
