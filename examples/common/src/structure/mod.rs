//! Reads atomic structures from PDB and extended XYZ files.
//!
//! The readers accept files as editors and simulation programs save them, and refuse what is broken
//! or ambiguous with the file and the line.
//!
//! No crate fits: chemfiles needs CMake, pdbtbx has one cell for all models, and extxyz leaves the
//! cell to its caller.

mod element;
mod error;
mod lattice;
mod lines;
mod pdb;
mod pdb_frames;
mod pdb_record;
mod xyz;
mod xyz_comment;
mod xyz_dialects;
mod xyz_properties;

use std::path::Path;

pub use error::ReadError;

/// One frame of a file, in the file's own units.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Structure {
    /// Element symbols such as `Si`. An XYZ label that is no element is kept as written, and a PDB
    /// site that is no element is `X`.
    pub symbols: Vec<String>,
    /// Cartesian positions, not wrapped into the cell.
    pub positions: Vec<[f64; 3]>,
    /// The lattice vectors, one per row.
    pub cell: Option<[[f64; 3]; 3]>,
    /// Which lattice vectors are periodic. All false without a cell.
    pub pbc: [bool; 3],
    /// The total energy.
    pub energy: Option<f64>,
    /// The force on each atom.
    pub forces: Option<Vec<[f64; 3]>>,
}

/// Reads every frame of a `.pdb`, `.ent`, `.xyz` or `.extxyz` file. The result is never empty.
pub fn read(path: &Path) -> Result<Vec<Structure>, ReadError> {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let parse = match extension.to_str() {
        Some("pdb" | "ent") => pdb::parse,
        Some("xyz" | "extxyz") => xyz::parse,
        _ => return Err(ReadError::UnknownFormat { path: path.into() }),
    };
    // A replaced byte is harmless in a remark, and still fails in a number.
    let text =
        crate::text::read(path).map_err(|cause| ReadError::Io { path: path.into(), cause })?;
    let structures =
        parse(&lines::unify_endings(&text.contents)).map_err(|error| error.in_file(path))?;
    if structures.iter().all(|structure| structure.positions.is_empty()) {
        return Err(ReadError::NoAtoms { path: path.into() });
    }
    Ok(structures)
}
