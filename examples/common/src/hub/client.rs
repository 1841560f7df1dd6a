//! The only code that uses the optional crates.

use std::path::{Path, PathBuf};

use anyhow::{Error, Result};

use super::{Hub, Token, Tokenizer};

pub struct HuggingFace;

impl Hub for HuggingFace {
    #[cfg(feature = "hub")]
    fn fetch(&self, model: &str, file: &str) -> Result<PathBuf> {
        let (owner, name) = hf_hub::split_id(model);
        Ok(hf_hub::HFClientSync::new()?.model(owner, name).download_file().filename(file).send()?)
    }

    #[cfg(not(feature = "hub"))]
    fn fetch(&self, _: &str, _: &str) -> Result<PathBuf> {
        anyhow::bail!("this build cannot download; {}", super::ADVICE)
    }

    fn tokenizer(&self, path: &Path) -> Result<Box<dyn Tokenizer>> {
        let text = crate::text::read(path)?.contents;
        let mut tokenizer: tokenizers::Tokenizer = text.parse().map_err(Error::from_boxed)?;
        tokenizer.with_padding(None).with_truncation(None).map_err(Error::from_boxed)?;
        // A "[SEP]" in a passage is text.
        tokenizer.set_encode_special_tokens(true);
        Ok(Box::new(tokenizer))
    }
}

impl Tokenizer for tokenizers::Tokenizer {
    fn split(&self, text: &str) -> Result<Vec<Token>> {
        let encoding = self.encode(text, false).map_err(Error::from_boxed)?;
        let tokens = encoding.get_ids().iter().zip(encoding.get_offsets());
        Ok(tokens.map(|(&id, &(start, end))| Token { id, bytes: start..end }).collect())
    }

    fn id_of(&self, token: &str) -> Option<u32> {
        self.token_to_id(token)
    }
}
