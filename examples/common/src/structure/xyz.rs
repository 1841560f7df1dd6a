//! Plain and extended XYZ: each frame is an atom count, a comment line and one line per atom.

use super::Structure;
use super::error::LineError;
use super::text::{self, Line};
use super::xyz_comment::Comment;

pub fn parse(text: &str) -> Result<Vec<Structure>, LineError> {
    let mut lines = text::lines(text);
    let mut structures = Vec::new();
    while let Some(count_line) = lines.find(|line| !line.text.trim().is_empty()) {
        structures.push(parse_frame(count_line, &mut lines)?);
    }
    Ok(structures)
}

fn parse_frame<'a>(
    count_line: Line<'a>,
    lines: &mut impl Iterator<Item = Line<'a>>,
) -> Result<Structure, LineError> {
    let count_text = count_line.text.trim();
    let count: usize = count_text.parse().map_err(|_| {
        let got = text::quote(count_text);
        count_line.error(format!("expected the atom count of a new frame, got {got}"))
    })?;
    let cut_short = |found| {
        count_line.error(format!("expected {count} atoms, but the file ends after {found}"))
    };

    let comment_line = lines.next().ok_or_else(|| cut_short(0))?;
    let Comment { cell, pbc, energy, properties } =
        Comment::parse(comment_line.text).map_err(|message| comment_line.error(message))?;

    let mut structure = Structure { cell, pbc, energy, ..Structure::default() };
    let mut first_width = None;
    for found in 0..count {
        let line = lines.next().ok_or_else(|| cut_short(found))?;
        let words: Vec<&str> =
            line.text.split_whitespace().take_while(|word| !word.starts_with('#')).collect();
        let atom = properties.parse_atom(&words).map_err(|message| line.error(message))?;
        // In a ragged table there is no telling which column is the extra one.
        let width = *first_width.get_or_insert(words.len());
        if words.len() != width {
            let got = words.len();
            return Err(
                line.error(format!("expected {width} columns like the atoms above, got {got}"))
            );
        }
        structure.symbols.push(atom.symbol);
        structure.positions.push(atom.position);
        if let Some(force) = atom.force {
            structure.forces.get_or_insert_default().push(force);
        }
    }
    Ok(structure)
}
