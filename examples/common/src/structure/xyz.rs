//! Plain and extended XYZ: each frame is an atom count, a comment line and one line per atom.

use std::iter::Peekable;

use super::error::LineError;
use super::lattice::Cell;
use super::lines::{self, Line};
use super::xyz_comment::Comment;
use super::{Structure, xyz_dialects};

pub fn parse(text: &str) -> Result<Vec<Structure>, LineError> {
    let mut lines = lines::numbered(text).peekable();
    let mut structures = Vec::new();
    while let Some(count_line) = lines.find(|line| !line.text.trim().is_empty()) {
        let frame = parse_frame(count_line, &mut lines);
        structures.push(frame.map_err(|error| xyz_dialects::tinker_error(text).unwrap_or(error))?);
    }
    Ok(structures)
}

fn parse_frame<'a>(
    count_line: Line<'a>,
    lines: &mut Peekable<impl Iterator<Item = Line<'a>>>,
) -> Result<Structure, LineError> {
    let count_text = count_line.text.trim();
    let count: usize = count_text.parse().map_err(|_| {
        let got = lines::quote(count_text);
        count_line.error(format!("expected the atom count of a new frame, got {got}"))
    })?;
    let cut_short = |found| {
        count_line.error(format!("expected {count} atoms, but the frame ends after {found}"))
    };

    let comment_line = lines.next().ok_or_else(|| cut_short(0))?;
    let Comment { cell, pbc, energy, properties } =
        Comment::parse(comment_line.text).map_err(|message| comment_line.error(message))?;

    let mut structure = Structure { energy, ..Structure::default() };
    let mut first_width = None;
    for found in 0..count {
        let line = lines.next_if(|line| !xyz_dialects::is_vector(line));
        let line = line.ok_or_else(|| cut_short(found))?;
        let words = properties.words(line.text);
        let atom = properties.parse_atom(&words).map_err(|message| line.error(message))?;
        // In a ragged table there is no telling which declared column is the extra one.
        let (width, got) = (*first_width.get_or_insert(words.len()), words.len());
        if properties.is_declared && got != width {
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

    let mut vectors = Vec::new();
    while let Some(line) = lines.next_if(xyz_dialects::is_vector) {
        let vector = xyz_dialects::vector(line.text, vectors.len());
        vectors.push(vector.map_err(|message| line.error(message))?);
    }
    (structure.cell, structure.pbc) =
        boundaries(cell, pbc, &vectors).map_err(|message| comment_line.error(message))?;
    Ok(structure)
}

/// As in ASE, each lattice vector that is given is periodic, unless `pbc` says otherwise.
fn boundaries(
    lattice: Option<Cell>,
    pbc: Option<[bool; 3]>,
    vectors: &[[f64; 3]],
) -> Result<(Option<Cell>, [bool; 3]), &'static str> {
    if lattice.is_some_and(|lattice| !lattice.starts_with(vectors)) {
        return Err("the cell here contradicts the VEC lines below; remove one");
    }
    let given = [0, 1, 2].map(|axis| lattice.is_some() || axis < vectors.len());
    let pbc = pbc.unwrap_or(given);
    if pbc.into_iter().zip(given).any(|(is_periodic, is_given)| is_periodic && !is_given) {
        return Err("pbc is periodic but there is no Lattice; add one or remove pbc");
    }
    let listed = [0, 1, 2].map(|axis| vectors.get(axis).copied().unwrap_or_default());
    Ok((lattice.or(given[0].then_some(listed)), pbc))
}
