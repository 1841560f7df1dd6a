//! Which articles are trained on, and which are held out.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use examples_common::cli;

use crate::dataset::{self, Article};
use crate::generate;

/// Files are SQuAD v1.1 or v2.0 JSON. Without any, v2.0 data is generated.
#[derive(clap::Args)]
#[command(next_help_heading = "Data (SQuAD v1.1 or v2.0 JSON; generated if none is given)")]
pub struct DataFlags {
    /// The questions to train on
    #[arg(long, value_name = "FILE")]
    train: Option<PathBuf>,
    /// The held-out questions; alone, it scores a pretrained model as it is
    #[arg(long, value_name = "FILE")]
    dev: Option<PathBuf>,
    /// One file for both, split by article
    #[arg(long, value_name = "FILE", conflicts_with_all = ["train", "dev"])]
    data: Option<PathBuf>,
    /// The articles of --data to hold out, counted from 1 [default: every fifth, back from the last]
    #[arg(long, value_name = "N,N", value_delimiter = ',', value_parser = cli::up_to(1_000_000))]
    #[arg(requires = "data", conflicts_with_all = ["train", "dev"])]
    hold_out: Vec<usize>,
}

#[derive(Default)]
pub struct Split {
    pub training: Vec<Article>,
    pub held_out: Vec<Article>,
}

impl DataFlags {
    pub fn names_a_file(&self) -> bool {
        self.train.is_some() || self.dev.is_some() || self.data.is_some()
    }

    /// A side is empty only if `--train` or `--dev` is given alone.
    pub fn read(&self, seed: u64) -> Result<Split> {
        let (source, split) = match (&self.data, &self.train, &self.dev) {
            (None, None, None) => ("generated".into(), Split::new(generate::articles(seed), &[])?),
            (Some(path), ..) => {
                (path.display().to_string(), Split::new(dataset::read(path)?, &self.hold_out)?)
            }
            (None, train, dev) => {
                let names = train.iter().chain(dev).map(|path| path.display().to_string());
                let split = Split { training: read_side(train)?, held_out: read_side(dev)? };
                (Vec::from_iter(names).join(" and "), split)
            }
        };
        let sides = [&split.training, &split.held_out].map(|side| dataset::questions(side));
        let [training, held_out] = sides.map(Vec::from_iter);
        let unanswerable = training.iter().chain(&held_out).filter(|qa| qa.is_impossible).count();
        let (training, held_out) = (training.len(), held_out.len());
        ensure!(
            self.data.is_none() || training > 0 && held_out > 0,
            "{source}: expected questions to train on and to hold out, got {training} and \
             {held_out}; the split is by article, so there must be at least two"
        );
        println!(
            "data: {source}, {training} training and {held_out} held-out questions, \
             {unanswerable} unanswerable"
        );
        Ok(split)
    }
}

impl Split {
    /// Holds out the articles with these numbers, or else every fifth, counting back from the last.
    /// Splitting by question would leak paragraphs.
    pub fn new(articles: Vec<Article>, hold_out: &[usize]) -> Result<Self> {
        let count = articles.len();
        if let Some(number) = hold_out.iter().find(|&&number| number > count) {
            bail!("--hold-out: expected an article from 1 to {count}, got {number}");
        }
        let mut split = Self::default();
        for (number, article) in (1..).zip(articles) {
            let is_held_out = match hold_out {
                [] => (count - number).is_multiple_of(5),
                numbers => numbers.contains(&number),
            };
            if is_held_out { &mut split.held_out } else { &mut split.training }.push(article);
        }
        Ok(split)
    }
}

fn read_side(path: &Option<PathBuf>) -> Result<Vec<Article>> {
    let Some(path) = path else { return Ok(Vec::new()) };
    let articles = dataset::read(path)?;
    ensure!(dataset::questions(&articles).next().is_some(), "{}: no questions", path.display());
    Ok(articles)
}
