//! Hugging Face's hub and tokenizers.
//!
//! The feature `tokenizers` is enough for models in folders, and `hub` adds downloads.

#[cfg(feature = "tokenizers")]
mod client;

use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::Result;

#[cfg(not(feature = "hub"))]
const ADVICE: &str = "use `make run`, or give cargo `--features examples-common/hub`";

/// A piece of a text.
#[derive(Clone, Debug, PartialEq)]
pub struct Token {
    pub id: u32,
    /// Where it is in the text.
    pub bytes: Range<usize>,
}

/// What the examples need of a tokenizer.
pub trait Tokenizer {
    /// Adds no special tokens, and neither truncates nor pads.
    fn split(&self, text: &str) -> Result<Vec<Token>>;
    /// The id of a special token, such as `[CLS]`.
    fn id_of(&self, token: &str) -> Option<u32>;
}

/// Where models and their tokenizers come from.
pub trait Hub {
    /// A file of a model, from the cache that Python's clients use too, or else downloaded into it.
    fn fetch(&self, model: &str, file: &str) -> Result<PathBuf>;
    /// Reads a `tokenizer.json`.
    fn tokenizer(&self, path: &Path) -> Result<Box<dyn Tokenizer>>;
}

/// Does not touch the network yet.
pub fn open() -> Result<Box<dyn Hub>> {
    #[cfg(feature = "tokenizers")]
    return Ok(Box::new(client::HuggingFace));
    #[cfg(not(feature = "tokenizers"))]
    anyhow::bail!("this build cannot read pretrained models; {ADVICE}")
}
