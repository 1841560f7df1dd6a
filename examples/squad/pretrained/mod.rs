//! Fine-tunes, scores and asks a Hugging Face BERT or DistilBERT. `sight.rs` has the search.

pub mod batch;
mod bert;
mod config;
pub mod excerpt;
mod flags;
pub mod folder;
pub mod model;
pub mod predict;
mod report;
pub mod sight;
mod weights;

use anyhow::{Result, ensure};
use examples_common::cli;
use examples_common::hub::Hub;

use crate::adamw::{AdamW, Recipe};
use crate::checkpoint::Fingerprint;
use crate::dataset::{Article, Paragraph, Question};
use crate::job::Job;
use crate::reader::Reader;
use crate::split::Split;
use excerpt::{Cutter, Excerpt};
pub use flags::PretrainedFlags;
use folder::Folder;
use model::Model;
use predict::predict;
use report::Report;

const RECIPE: Recipe = Recipe { betas: [0.9, 0.999], weight_decay: 0.01, max_norm: Some(1.0) };

/// Returns the answer to `--question`, which is empty if the model declines.
pub fn run(
    job: &Job,
    flags: &PretrainedFlags,
    source: &str,
    hub: &dyn Hub,
) -> Result<Option<String>> {
    let device = job.device.choose()?;
    let only_asks = flags.question.is_some() && !job.data.names_a_file();
    let split = if only_asks { Split::default() } else { job.data.read(job.settings.seed)? };
    let trains = !split.training.is_empty();
    ensure!(
        trains || job.resume.is_none(),
        "--resume needs the training data; to use a tuned model, give its folder to --pretrained"
    );
    let mut report = Report::new(&split.held_out, flags.no_answer_threshold)?;
    if !only_asks {
        cli::create_folder(&job.out)?;
    }

    println!("model: {source}");
    let folder = Folder::open(source, hub)?;
    let cutter = Cutter::new(&*folder.tokenizer, &folder.config, flags.max_length, flags.overlap)?;
    tch::manual_seed(job.settings.seed as i64);
    let mut model = Model::load(&folder, flags, device)?;
    ensure!(trains || !model.has_new_head, "{source} was never tuned on questions; give --train");

    let held_out = cutter.cut(&split.held_out)?;
    if trains {
        if !model.has_new_head && job.resume.is_none() {
            report.add("before tuning", &predict(&model, &held_out)?);
        }
        model = tune(job, model, &cutter.cut(&split.training)?)?;
        let path = job.out.join("model");
        let everything = folder.config.max_position_embeddings as usize;
        folder.save(&path, &model.weights, model.window.unwrap_or(everything))?;
        println!("tuned model: {}", path.display());
    }
    if !held_out.is_empty() {
        report.finish(&model.name(), &predict(&model, &held_out)?, &job.out)?;
    }
    let asked = flags.question.clone().zip(flags.context.clone());
    let ask =
        |(question, context)| ask(&model, &cutter, question, context, flags.no_answer_threshold);
    asked.map(ask).transpose()
}

fn tune(job: &Job, model: Model, excerpts: &[Excerpt]) -> Result<Model> {
    let numbers =
        excerpts.iter().flat_map(|it| it.ids().chain(it.target.map(|place| place as u32)));
    let fingerprint = Fingerprint {
        training_questions: excerpts.last().map_or(0, |last| last.question + 1),
        vocabulary: Vec::new(),
        checksum: Some(
            numbers.fold(0, |sum: u32, next| sum.wrapping_mul(65_599).wrapping_add(next)),
        ),
    };
    let weights = model.weights.iter().map(|(name, weight)| (name.clone(), weight.shallow_clone()));
    let optimizer = AdamW::new(weights.collect(), RECIPE);
    let trainer = job.train(model, optimizer, excerpts, Some(&fingerprint))?;
    job.plot_losses(&[&trainer])?;
    Ok(trainer.model)
}

fn ask(
    model: &Model,
    cutter: &Cutter,
    question: String,
    context: String,
    threshold: f32,
) -> Result<String> {
    let qas = vec![Question { question, ..Question::default() }];
    let excerpts = cutter.cut(&[Article { paragraphs: vec![Paragraph { context, qas }] }])?;
    let answer = predict(model, &excerpts)?[0].answer(threshold).to_owned();
    match answer.as_str() {
        "" => println!("no answer"),
        text => println!("answer: {text}"),
    }
    Ok(answer)
}
