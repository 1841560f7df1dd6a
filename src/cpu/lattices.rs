//! What a search makes of each system's cell.

use super::members::Span;
use super::parallel::concat;
use crate::base::{Fault, FaultKind, Result};
use crate::geometry::Vec3;
use crate::request::Request;

/// Cells per task.
const CELLS: usize = 32;

/// One for all systems, or one for each row of the cell or pbc. Only one without atoms is faulty.
#[derive(Clone)]
pub(super) struct PerLattice<L>(pub Vec<Result<L, FaultKind>>);

impl<L: Send> PerLattice<L> {
    /// `make` takes a cell and its periodic axes.
    pub fn new(
        request: &Request,
        spans: &[Span],
        make: impl Fn([Vec3; 3], [bool; 3]) -> Result<L, FaultKind> + Sync,
    ) -> Result<Result<Self, Fault>> {
        let (given, rows) = (request.lattices(), request.systems().unwrap_or(1));
        let parts = (0..rows).step_by(CELLS).map(|row| row..rows.min(row + CELLS));
        let made = concat(parts.map(|rows| (rows.clone(), rows.len())), |rows| {
            rows.map(|row| make(given.cell(row), given.pbc(row)))
        })?;
        let fault = |span: &Span| Some(made[span.lattice].as_ref().err()?.at(span.lattice));
        Ok(spans.iter().filter_map(fault).min().map_or(Ok(Self(made)), Err))
    }

    #[inline(always)]
    pub fn of(&self, lattice: usize) -> &L {
        self.0[lattice].as_ref().expect("a faulty cell has no atoms")
    }
}
