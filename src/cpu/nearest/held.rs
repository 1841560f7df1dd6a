//! Rows in memory, until all have been counted.

use crate::base::Result;
use crate::cpu::memory::{filled, reserve};
use crate::cpu::sinks::Neighbor;

/// Each centre's neighbours in `(j, S)` order, by atom.
pub(super) type Rows<'a> = [&'a [Neighbor]];

/// One task's rows, one behind the other.
#[derive(Default)]
pub(super) struct Held {
    /// Each row's centre and length.
    rows: Vec<(u32, usize)>,
    neighbors: Vec<Neighbor>,
}

impl Held {
    pub fn add_row(
        &mut self,
        centre: u32,
        append: impl FnOnce(&mut Vec<Neighbor>) -> Result<()>,
    ) -> Result<()> {
        let start = self.neighbors.len();
        append(&mut self.neighbors)?;
        self.count_row(centre, self.neighbors.len() - start)
    }

    /// For a list that no longer fits. Its rows must not be read after this.
    pub fn count_row(&mut self, centre: u32, length: usize) -> Result<()> {
        reserve(&mut self.rows, 1).map(|()| self.rows.push((centre, length)))
    }
}

pub(super) fn lengths(parts: &[Held], centres: usize) -> Result<Vec<usize>> {
    let mut lengths = filled(0, centres)?;
    for &(centre, length) in parts.iter().flat_map(|part| &part.rows) {
        lengths[centre as usize] = length;
    }
    Ok(lengths)
}

pub(super) fn rows(parts: &[Held], centres: usize) -> Result<Vec<&[Neighbor]>> {
    let mut rows = filled(&[][..], centres)?;
    for part in parts {
        let mut rest = &part.neighbors[..];
        for &(centre, length) in &part.rows {
            rows[centre as usize] = rest.split_off(..length).unwrap_or_default();
        }
    }
    Ok(rows)
}
