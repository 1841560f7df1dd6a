//! Turns text into numbered lines, and words into numbers.

use super::error::LineError;

const BYTE_ORDER_MARK: char = '\u{feff}';

/// A line without its ending, numbered from 1.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub number: usize,
    pub text: &'a str,
}

impl Line<'_> {
    pub fn error(self, message: impl Into<String>) -> LineError {
        LineError { line: self.number, message: message.into() }
    }
}

/// Makes every line ending `\n`.
pub fn unify_endings(text: &str) -> String {
    text.replace('\r', if text.contains('\n') { "" } else { "\n" })
}

pub fn numbered(text: &str) -> impl Iterator<Item = Line<'_>> {
    // Concatenated files carry a byte-order mark at each seam, not only on the first line.
    (1..)
        .zip(text.lines())
        .map(|(number, text)| Line { number, text: text.trim_start_matches(BYTE_ORDER_MARK) })
}

/// Parses a finite number, allowing Fortran's `1.5D-3`. `what` names it in the error.
pub fn number(word: &str, what: &str) -> Result<f64, String> {
    word.parse()
        .or_else(|_| word.replace(['d', 'D'], "e").parse())
        .ok()
        .filter(|value: &f64| value.is_finite())
        .ok_or_else(|| format!("expected a finite number for {what}, got {}", quote(word)))
}

/// Quotes input for a message, shortened so that a binary file cannot flood the terminal.
pub fn quote(text: &str) -> String {
    const MAX_CHARACTERS: usize = 60;
    match text.char_indices().nth(MAX_CHARACTERS) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
