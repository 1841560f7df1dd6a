//! What can go wrong while reading, and where.

use std::io;
use std::path::{Path, PathBuf};

/// Why a file gave no structures.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// The file could not be opened or read.
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    /// The extension names no supported format.
    #[error("{}: expected a .pdb, .ent, .xyz or .extxyz file", path.display())]
    UnknownFormat { path: PathBuf },
    /// The file is empty, or none of its lines describes an atom.
    #[error("{}: the file holds no atoms", path.display())]
    NoAtoms { path: PathBuf },
    /// A line, counted from 1, is broken or ambiguous.
    #[error("{}:{line}: {message}", path.display())]
    Malformed { path: PathBuf, line: usize, message: String },
}

/// A parser's complaint, before the file's name is attached.
pub struct LineError {
    pub line: usize,
    pub message: String,
}

impl LineError {
    pub fn in_file(self, path: &Path) -> ReadError {
        ReadError::Malformed { path: path.into(), line: self.line, message: self.message }
    }
}
