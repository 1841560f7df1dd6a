//! Scores and predictions, printed and written as SQuAD's evaluation script has them.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Result, bail};
use serde_json::{Map, Value};

use super::folder::write;
use super::predict::Prediction;
use crate::dataset::{self, Article, Question};
use crate::metrics::Score;

/// The script's prefix for a group, its heading, and the `is_impossible` that it leaves out.
const GROUPS: [(&str, &str, Option<bool>); 3] = [
    ("", "all", None),
    ("HasAns_", "answerable", Some(true)),
    ("NoAns_", "unanswerable", Some(false)),
];

/// The held-out questions, and the scores so far.
pub struct Report<'a> {
    questions: Vec<&'a Question>,
    threshold: f32,
    /// A name, and a score for each question.
    rows: Vec<(String, Vec<Score>)>,
}

impl<'a> Report<'a> {
    /// Refuses a repeated id, since one of its predictions would be lost.
    pub fn new(held_out: &'a [Article], threshold: f32) -> Result<Self> {
        let questions = Vec::from_iter(dataset::questions(held_out));
        let mut ids = HashSet::new();
        if let Some(repeated) = questions.iter().find(|question| !ids.insert(&question.id)) {
            bail!("two held-out questions have the id {:?}; give each its own", repeated.id);
        }
        let declined = questions.iter().map(|question| Score::of("", &question.answer_texts()));
        let rows = vec![("never answering".into(), declined.collect())];
        Ok(Self { questions, threshold, rows })
    }

    pub fn add(&mut self, name: &str, predictions: &[Prediction]) {
        let scores = self.questions.iter().zip(predictions).map(|(question, prediction)| {
            Score::of(prediction.answer(self.threshold), &question.answer_texts())
        });
        self.rows.push((name.into(), scores.collect()));
    }

    /// Adds the last row, prints them all, and writes that one's files.
    pub fn finish(mut self, name: &str, predictions: &[Prediction], folder: &Path) -> Result<()> {
        self.add(name, predictions);
        self.print();
        let by_id = |value: &dyn Fn(&Prediction) -> Value| {
            let ids = self.questions.iter().map(|question| question.id.clone());
            Map::from_iter(ids.zip(predictions.iter().map(value)))
        };
        for (name, json) in [
            ("predictions", by_id(&|prediction| prediction.answer(self.threshold).into())),
            ("null_odds", by_id(&|prediction| prediction.null_odds().min(f32::MAX).into())),
            ("metrics", self.metrics()),
        ] {
            let path = folder.join(format!("{name}.json"));
            write(&path, format!("{:#}\n", Value::from(json)))?;
            println!("{name}: {}", path.display());
        }
        Ok(())
    }

    fn group(&self, scores: &[Score], left_out: Option<bool>) -> Vec<Score> {
        let scored = self.questions.iter().zip(scores);
        let kept = scored.filter(|(question, _)| Some(question.is_impossible) != left_out);
        kept.map(|(_, &score)| score).collect()
    }

    fn print(&self) {
        let row = |name: &str, [all, answerable, unanswerable]: [&str; 3]| {
            println!("{name:20}{all:>16}{answerable:>16}{unanswerable:>16}");
        };
        println!();
        row("held-out EM/F1", GROUPS.map(|(_, heading, _)| heading));
        for (name, scores) in &self.rows {
            let cells = GROUPS.map(|(.., left_out)| match &self.group(scores, left_out)[..] {
                [] => "-".into(),
                scores => Score::mean(scores).to_string(),
            });
            row(name, cells.each_ref().map(String::as_str));
        }
    }

    fn metrics(&self) -> Map<String, Value> {
        let (mut metrics, (_, last)) = (Map::new(), &self.rows[self.rows.len() - 1]);
        for (prefix, _, left_out) in GROUPS {
            let scores = self.group(last, left_out);
            if !scores.is_empty() {
                let Score { exact_match, f1 } = Score::mean(&scores);
                metrics.insert(format!("{prefix}exact"), exact_match.into());
                metrics.insert(format!("{prefix}f1"), f1.into());
                metrics.insert(format!("{prefix}total"), scores.len().into());
            }
        }
        metrics
    }
}
