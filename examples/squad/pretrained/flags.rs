//! The flags for a pretrained model.

use examples_common::cli;

pub const DEFAULT_WINDOW: usize = 32;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Precision {
    /// Matrix products in bfloat16, and weights in float32
    Mixed,
    /// Everything in float32
    Full,
}

#[derive(clap::Args)]
#[command(next_help_heading = "A pretrained model")]
pub struct PretrainedFlags {
    /// A BERT or DistilBERT: its name on the Hugging Face hub, or a folder
    #[arg(long, value_name = "NAME_OR_FOLDER")]
    pub pretrained: Option<String>,
    /// How far a passage token sees each way [default: as the model was tuned here, or 32]
    #[arg(long, value_name = "TOKENS", value_parser = cli::up_to(1_000_000), requires = "pretrained")]
    pub window: Option<usize>,
    /// Let every token see every other, with no search
    #[arg(long, requires = "pretrained", conflicts_with = "window")]
    pub dense: bool,
    /// The most tokens read at once; a longer passage is cut into excerpts
    #[arg(long, value_name = "TOKENS", default_value_t = 384, requires = "pretrained")]
    pub max_length: usize,
    /// What successive excerpts share, up to half of one
    #[arg(long, value_name = "TOKENS", default_value_t = 128, requires = "pretrained")]
    pub overlap: usize,
    /// Decline when no answer outscores the best span by more than this; inf always answers
    #[arg(long, value_name = "LOGITS", default_value_t = 0.0, requires = "pretrained")]
    #[arg(allow_hyphen_values = true, value_parser = number)]
    pub no_answer_threshold: f32,
    /// [default: mixed on a GPU, full on the CPU]
    #[arg(long, requires = "pretrained")]
    pub precision: Option<Precision>,
    /// Ask this about --context, after training if there is a file to train on
    #[arg(long, value_name = "TEXT", requires_all = ["pretrained", "context"])]
    #[arg(allow_hyphen_values = true, value_parser = not_blank)]
    pub question: Option<String>,
    /// The passage for --question
    #[arg(long, value_name = "TEXT", requires = "question")]
    #[arg(allow_hyphen_values = true, value_parser = not_blank)]
    pub context: Option<String>,
}

fn number(text: &str) -> Result<f32, &'static str> {
    text.parse().ok().filter(|number: &f32| !number.is_nan()).ok_or("expected a number")
}

fn not_blank(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("it is blank") } else { Ok(text.into()) }
}
