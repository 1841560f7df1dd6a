//! Turns bytes into numbered lines, and words into numbers.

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

/// Decodes UTF-8 or marked UTF-16, and makes every line ending `\n`.
///
/// Invalid bytes are replaced: they are harmless in a remark and still fail in a number.
pub fn decode(bytes: &[u8]) -> String {
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => decode_utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => decode_utf16(rest, u16::from_be_bytes),
        _ => String::from_utf8_lossy(bytes).into_owned(),
    };
    text.replace('\r', if text.contains('\n') { "" } else { "\n" })
}

fn decode_utf16(bytes: &[u8], code_unit: fn([u8; 2]) -> u16) -> String {
    let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(code_unit).collect();
    String::from_utf16_lossy(&units)
}

pub fn lines(text: &str) -> impl Iterator<Item = Line<'_>> {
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
