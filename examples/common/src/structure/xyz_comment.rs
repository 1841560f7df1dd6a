//! The second line of an XYZ frame: free text, `key=value` pairs, or both.

use super::text;
use super::xyz_properties::Properties;

/// What the comment line says about its frame.
pub struct Comment {
    pub cell: Option<[[f64; 3]; 3]>,
    pub pbc: [bool; 3],
    pub energy: Option<f64>,
    pub properties: Properties,
}

impl Comment {
    pub fn parse(line: &str) -> Result<Self, String> {
        let pairs = key_value_pairs(line)?;
        let cell = value_of(&pairs, "Lattice", parse_lattice)?.flatten();
        // As in ASE, a lattice is periodic unless the file says otherwise.
        let pbc = value_of(&pairs, "pbc", parse_pbc)?.unwrap_or([cell.is_some(); 3]);
        if cell.is_none() && pbc.contains(&true) {
            return Err("pbc is periodic but there is no Lattice; add one or remove pbc".into());
        }
        let energy = value_of(&pairs, "energy", |value| text::number(value.trim(), "energy"))?;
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
fn parse_lattice(value: &str) -> Result<Option<[[f64; 3]; 3]>, String> {
    let numbers: Vec<f64> =
        list_items(value).map(|item| text::number(item, "Lattice")).collect::<Result<_, _>>()?;
    match numbers.as_chunks() {
        (&[a, b, c], []) => Ok(Some([a, b, c]).filter(|cell| *cell != [[0.0; 3]; 3])),
        _ => Err(format!("expected 9 numbers in quotes for Lattice, got {}", numbers.len())),
    }
}

fn parse_pbc(value: &str) -> Result<[bool; 3], String> {
    list_items(value)
        .map(|item| match item.to_ascii_lowercase().as_str() {
            "t" | "true" | "1" => Some(true),
            "f" | "false" | "0" => Some(false),
            _ => None,
        })
        .collect::<Option<Vec<bool>>>()
        .and_then(|flags| flags.try_into().ok())
        .ok_or_else(|| {
            format!("expected three of T or F in quotes for pbc, got {}", text::quote(value))
        })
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
        let key = before.trim_end().rsplit(is_separator).next().unwrap_or_default();
        let key = key.trim_matches(['"', '\'', '#']);
        let value;
        (value, rest) = split_value(after)
            .ok_or_else(|| format!("the value of {} is never closed", text::quote(key)))?;
        pairs.push((key, value));
    }
    Ok(pairs)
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
