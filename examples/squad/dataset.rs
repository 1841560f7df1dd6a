//! Reads SQuAD v1.1 and v2.0 JSON, and refuses what is broken with the file and the place.

use std::fs;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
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

#[derive(Debug, PartialEq, Deserialize)]
#[serde(expecting = "a question, an object with \"question\" and \"answers\"")]
pub struct Question {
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

impl Answer {
    /// The answer's bytes in `context`, if it is where it claims to be.
    pub fn bytes_in(&self, context: &str) -> Option<Range<usize>> {
        let (start, _) = context.char_indices().nth(self.answer_start)?;
        context[start..].starts_with(&self.text).then(|| start..start + self.text.len())
    }
}

/// Every answer of the result is in its paragraph, and no paragraph with questions is blank.
pub fn read(path: &Path) -> Result<Vec<Article>> {
    let articles = fs::read(path).map_err(Into::into).and_then(|bytes| parse(&bytes));
    articles.with_context(|| path.display().to_string())
}

fn parse(bytes: &[u8]) -> Result<Vec<Article>> {
    let mut json: Value = serde_json::from_str(&decode(bytes)?).context("not valid JSON")?;
    normalise_keys(&mut json, "")?;
    let File { data } = serde_path_to_error::deserialize(json)?;
    for (a, article) in data.iter().enumerate() {
        for (p, Paragraph { context, qas }) in article.paragraphs.iter().enumerate() {
            for (q, question) in qas.iter().enumerate() {
                validate(question, context)
                    .with_context(|| format!("data[{a}].paragraphs[{p}].qas[{q}]"))?;
            }
        }
    }
    Ok(data)
}

/// Strict, since a replaced byte would silently change a word.
fn decode(bytes: &[u8]) -> Result<String> {
    let utf16 = |bytes: &[u8], code_unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(code_unit).collect();
        String::from_utf16(&units).context("not valid UTF-16; save the file as UTF-8")
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => {
            str::from_utf8(rest).map(String::from).map_err(|error| {
                let line = rest[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
                anyhow!("line {line} is not valid UTF-8; save the file as UTF-8")
            })
        }
    }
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
