//! The second line of an XYZ frame: free text, `key=value` pairs, or both.

use super::lattice::Cell;
use super::xyz_properties::Properties;
use super::{lines, xyz_dialects};

/// What the comment line says about its frame.
pub struct Comment {
    pub cell: Option<Cell>,
    pub pbc: Option<[bool; 3]>,
    pub energy: Option<f64>,
    pub properties: Properties,
}

impl Comment {
    pub fn parse(line: &str) -> Result<Self, String> {
        let pairs = key_value_pairs(line)?;
        let cell = match value_of(&pairs, "Lattice", parse_lattice)? {
            Some(cell) => cell,
            None => xyz_dialects::ipi_cell(line)?,
        };
        let pbc = value_of(&pairs, "pbc", parse_pbc)?;
        let energy = value_of(&pairs, "energy", |value| lines::number(value.trim(), "energy"))?;
        let properties = value_of(&pairs, "Properties", Properties::parse)?.unwrap_or_default();
        Ok(Self { cell, pbc, energy, properties })
    }
}

fn value_of<T>(
    pairs: &[(&str, &str)],
    key: &str,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Option<T>, String> {
    let mut values =
        pairs.iter().filter(|(name, _)| name.eq_ignore_ascii_case(key)).map(|&(_, value)| value);
    let first = values.next();
    if values.any(|value| Some(value) != first) {
        return Err(format!("{key} is given twice, with different values"));
    }
    first.map(parse).transpose()
}

/// A lattice of zeros is how some programs write "no cell".
fn parse_lattice(value: &str) -> Result<Option<Cell>, String> {
    let numbers: Vec<f64> =
        list_items(value).map(|item| lines::number(item, "Lattice")).collect::<Result<_, _>>()?;
    match numbers.as_chunks() {
        (&[a, b, c], []) => Ok(Some([a, b, c]).filter(|cell| *cell != [[0.0; 3]; 3])),
        _ => Err(format!("expected 9 numbers in quotes for Lattice, got {}", numbers.len())),
    }
}

/// One flag stands for all three axes.
fn parse_pbc(value: &str) -> Result<[bool; 3], String> {
    match list_items(value).map(flag).collect::<Option<Vec<bool>>>().as_deref() {
        Some(&[all]) => Ok([all; 3]),
        Some(&[a, b, c]) => Ok([a, b, c]),
        _ => Err(format!("expected one or three of T or F for pbc, got {}", lines::quote(value))),
    }
}

fn flag(word: &str) -> Option<bool> {
    match word.to_ascii_lowercase().as_str() {
        "t" | "true" | "1" => Some(true),
        "f" | "false" | "0" => Some(false),
        _ => None,
    }
}

/// The items of `1 2 3`, `1, 2, 3` or `[1, 2], [3, 4]`.
fn list_items(value: &str) -> impl Iterator<Item = &str> {
    value.split(|c| is_separator(c) || c == '[' || c == ']').filter(|item| !item.is_empty())
}

fn is_separator(character: char) -> bool {
    character.is_whitespace() || character == ',' || character == ';'
}

/// Finds the pairs and skips the words between them.
fn key_value_pairs(line: &str) -> Result<Vec<(&str, &str)>, String> {
    let mut pairs = Vec::new();
    let mut rest = line;
    while let Some((before, after)) = rest.split_once('=') {
        let key = last_key(before);
        let value;
        (value, rest) = split_value(after)
            .ok_or_else(|| format!("the value of {} is never closed", lines::quote(key)))?;
        // The first flag alone would pass for all three.
        let is_one_flag = key.eq_ignore_ascii_case("pbc") && flag(value).is_some();
        if is_one_flag && list_items(rest).next().and_then(flag).is_some() {
            return Err("expected quotes around the three of T or F for pbc".into());
        }
        pairs.push((key, value));
    }
    Ok(pairs)
}

/// The key that `text` ends with. Quotes, brackets and backslashes keep its words together.
fn last_key(text: &str) -> &str {
    let text = text.trim_end();
    for (open, close) in [('"', '"'), ('\'', '\''), ('{', '}'), ('[', ']')] {
        if let Some((before, key)) =
            text.strip_suffix(close).and_then(|text| text.rsplit_once(open))
            && before.chars().next_back().is_none_or(|last| is_separator(last) || last == '#')
        {
            return key;
        }
    }
    let separator = text.rmatch_indices(is_separator).find(|&(at, _)| !text[..at].ends_with('\\'));
    text[separator.map_or(0, |(at, separator)| at + separator.len())..]
        .trim_matches(['"', '\'', '#'])
}

/// Splits the text after `=` into the value, without quotes or brackets, and what follows it.
fn split_value(text: &str) -> Option<(&str, &str)> {
    let trimmed = text.trim_start();
    match trimmed.chars().next() {
        Some(quote @ ('"' | '\'')) => split_enclosed(&trimmed[1..], quote, quote),
        Some('[') => split_enclosed(&trimmed[1..], '[', ']'),
        Some('{') => split_enclosed(&trimmed[1..], '{', '}'),
        _ => {
            let (word, rest) = trimmed.split_once(char::is_whitespace).unwrap_or((trimmed, ""));
            // In `name= pbc="T T F"` the name is empty, and the next pair is not its value.
            let is_next_key = text.starts_with(char::is_whitespace) && word.contains('=');
            Some(if is_next_key { ("", text) } else { (word.trim_end_matches(is_separator), rest) })
        }
    }
}

/// Splits at the `close` that matches an `open` just before `text`.
fn split_enclosed(text: &str, open: char, close: char) -> Option<(&str, &str)> {
    let mut depth = 0_usize;
    let mut characters = text.char_indices();
    while let Some((index, character)) = characters.next() {
        if character == '\\' {
            characters.next();
        } else if character == close && depth == 0 {
            return Some((&text[..index], &text[index + close.len_utf8()..]));
        } else if character == close {
            depth -= 1;
        } else if character == open {
            depth += 1;
        }
    }
    None
}
