//! Reads SQuAD v1.1 and v2.0 JSON, and refuses what is broken with the file and the place.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use examples_common::text::{self, Text};
use serde::{Deserialize, Deserializer, de};
use serde_json::{Map, Value};

#[derive(Deserialize)]
#[serde(expecting = "SQuAD JSON, an object with the articles under \"data\"")]
struct File {
    data: Vec<Article>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(expecting = "an article, an object with \"paragraphs\"")]
pub struct Article {
    pub paragraphs: Vec<Paragraph>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(expecting = "a paragraph, an object with \"context\" and \"qas\"")]
pub struct Paragraph {
    pub context: String,
    pub qas: Vec<Question>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(expecting = "a question, an object with \"question\" and \"answers\"")]
pub struct Question {
    /// Where the file gives none, the question's place in it.
    #[serde(default, deserialize_with = "any_text")]
    pub id: String,
    pub question: String,
    /// Empty if the question is unanswerable.
    #[serde(default)]
    pub answers: Vec<Answer>,
    #[serde(default)]
    pub is_impossible: bool,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(expecting = "an answer, an object with \"text\" and \"answer_start\"")]
pub struct Answer {
    pub text: String,
    /// Counts code points, as Python does: neither bytes nor UTF-16 units.
    #[serde(deserialize_with = "whole_number")]
    pub answer_start: usize,
}

impl Question {
    pub fn answer_texts(&self) -> Vec<String> {
        self.answers.iter().map(|answer| answer.text.clone()).collect()
    }
}

impl Answer {
    /// The answer's bytes in `context`, if it is where it claims to be.
    pub fn bytes_in(&self, context: &str) -> Option<Range<usize>> {
        let (start, _) = context.char_indices().nth(self.answer_start)?;
        context[start..].starts_with(&self.text).then(|| start..start + self.text.len())
    }
}

pub fn questions(articles: &[Article]) -> impl Iterator<Item = &Question> {
    articles.iter().flat_map(|article| &article.paragraphs).flat_map(|paragraph| &paragraph.qas)
}

/// Every answer of the result is in its paragraph, and no paragraph with questions is blank.
pub fn read(path: &Path) -> Result<Vec<Article>> {
    let articles = text::read(path).map_err(Into::into).and_then(parse);
    articles.with_context(|| path.display().to_string())
}

fn parse(Text { contents, has_replacements }: Text) -> Result<Vec<Article>> {
    // A replaced byte would silently change a word.
    if has_replacements {
        let valid = contents.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER));
        bail!("line {} is not valid text; save the file as UTF-8", valid.count() + 1);
    }
    let mut json: Value = serde_json::from_str(&contents).context("not valid JSON")?;
    normalise_keys(&mut json, "")?;
    let File { mut data } = serde_path_to_error::deserialize(json)?;
    for (a, article) in data.iter_mut().enumerate() {
        for (p, Paragraph { context, qas }) in article.paragraphs.iter_mut().enumerate() {
            for (q, question) in qas.iter_mut().enumerate() {
                let place = || format!("data[{a}].paragraphs[{p}].qas[{q}]");
                validate(question, context).with_context(place)?;
                if question.id.is_empty() {
                    question.id = place();
                }
            }
        }
    }
    Ok(data)
}

/// Puts keys in lower case, and drops those set to null, which exporters write for "absent".
fn normalise_keys(value: &mut Value, place: &str) -> Result<()> {
    match value {
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                normalise_keys(item, &format!("{place}[{index}]"))?;
            }
        }
        Value::Object(fields) => {
            let mut normalised = Map::new();
            for (key, mut field) in std::mem::take(fields) {
                let key = key.to_lowercase();
                let place = if place.is_empty() { key.clone() } else { format!("{place}.{key}") };
                normalise_keys(&mut field, &place)?;
                if !field.is_null() && normalised.insert(key, field).is_some() {
                    bail!("{place}: the key is given twice, in different case");
                }
            }
            *fields = normalised;
        }
        _ => {}
    }
    Ok(())
}

/// Also takes `11.0` and `"11"`, which a trip through a data frame or a spreadsheet leaves.
fn whole_number<'de, D: Deserializer<'de>>(input: D) -> Result<usize, D::Error> {
    let value = Value::deserialize(input)?;
    let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
    let number = number.filter(|number| *number >= 0.0 && number.fract() == 0.0);
    let refusal = || de::Error::custom(format!("expected a whole number from 0, got {value}"));
    number.map(|number| number as usize).ok_or_else(refusal)
}

/// Also takes a number.
fn any_text<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    let value = Value::deserialize(input)?;
    Ok(value.as_str().map_or_else(|| value.to_string(), String::from))
}

fn validate(question: &Question, context: &str) -> Result<()> {
    ensure!(!context.trim().is_empty(), "the paragraph's context is blank");
    ensure!(!question.question.trim().is_empty(), "the question is blank");
    match (question.is_impossible, question.answers.is_empty()) {
        (true, false) => bail!("is_impossible is true, yet there are answers"),
        (false, true) => bail!("there is no answer; add one, or set is_impossible to true"),
        _ => {}
    }
    for answer @ Answer { text, answer_start } in &question.answers {
        ensure!(!text.trim().is_empty(), "an answer is blank");
        if answer.bytes_in(context).is_none() {
            let hint = match context.find(text) {
                Some(byte) => format!("it first occurs at {}", context[..byte].chars().count()),
                None => "it is nowhere in the context".into(),
            };
            bail!("the answer {text:?} is not at character {answer_start}; {hint}");
        }
    }
    Ok(())
}
