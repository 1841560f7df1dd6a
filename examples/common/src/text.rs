//! Reads a file as text.

use std::path::Path;
use std::{fs, io};

/// The contents of a file, without a byte-order mark.
pub struct Text {
    pub contents: String,
    /// Whether invalid bytes were replaced with U+FFFD.
    pub has_replacements: bool,
}

/// Reads UTF-8, or UTF-16 with a byte-order mark.
pub fn read(path: &Path) -> io::Result<Text> {
    let bytes = fs::read(path)?;
    let (contents, _, has_replacements) = encoding_rs::UTF_8.decode(&bytes);
    Ok(Text { contents: contents.into_owned(), has_replacements })
}
