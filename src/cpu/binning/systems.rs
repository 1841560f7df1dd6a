//! The systems of a batch, each with its grid, and the faults of their positions.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::base::{Fault, FaultKind, Result};
use crate::cpu::lattices::PerLattice;
use crate::cpu::members::{Members, Span};
use crate::cpu::parallel::{tabulate, tabulate_or_fault};
use crate::geometry::{Grid, Mesh, Place, Real};
use crate::request::Request;

/// Up to this many atoms and images, trying them all is faster than looking for bins.
pub(super) const FEW_CANDIDATES: usize = 256;

/// A run of members with one batch index.
pub(in crate::cpu) struct System {
    pub atoms: Range<usize>,
    /// Its grid's, unless it is too small for bins or too vast for the grid's.
    pub mesh: Mesh,
    /// The number of the points' system in which its members find their neighbours.
    pub searched: usize,
    /// Its grid's bins may hold atoms that are far apart.
    pub(super) is_vast: AtomicBool,
    pub(super) lattice: usize,
}

pub(in crate::cpu) struct Systems {
    /// Those that have members, in batch order.
    pub list: Vec<System>,
    pub(super) grids: PerLattice<Grid>,
    pub(super) bin_width: f64,
}

impl System {
    fn new(span: &Span, mesh: Mesh) -> Self {
        let (atoms, is_vast) = (span.members.clone(), AtomicBool::new(false));
        Self { atoms, mesh, searched: span.searched, is_vast, lattice: span.lattice }
    }
}

impl Systems {
    /// With `small_unbinned`, a small system is one bin.
    pub fn new(
        request: &Request,
        spans: &[Span],
        bin_width: f64,
        small_unbinned: bool,
    ) -> Result<Result<Self, Fault>> {
        let grids =
            sound!(PerLattice::new(request, spans, |cell, pbc| Grid::new(cell, pbc, bin_width)));
        let list = tabulate(spans.len(), |number| {
            let (span, grid) = (&spans[number], grids.of(spans[number].lattice));
            let is_small = span.members.len() * grid.one_bin().shell_size() <= FEW_CANDIDATES;
            System::new(span, if small_unbinned && is_small { grid.one_bin() } else { grid.mesh() })
        })?;
        Ok(Ok(Self { list, grids, bin_width }))
    }

    /// The systems of a second set, on the same bins.
    pub(super) fn for_queries(&self, spans: &[Span]) -> Result<Self> {
        let system = |span: &Span| System::new(span, self.list[span.searched].mesh);
        Ok(Self {
            list: tabulate(spans.len(), |number| system(&spans[number]))?,
            grids: PerLattice(tabulate(self.grids.0.len(), |row| self.grids.0[row].clone())?),
            bin_width: self.bin_width,
        })
    }

    pub fn grid(&self, system: &System) -> &Grid {
        self.grids.of(system.lattice)
    }

    /// `None` for a faulty cell, which has no atoms.
    pub fn grids(&self) -> impl ExactSizeIterator<Item = Option<&Grid>> {
        self.grids.0.iter().map(|grid| grid.as_ref().ok())
    }

    /// The system of `member`, and those after it.
    pub fn starting_at(&self, member: usize) -> &[System] {
        &self.list[self.list.partition_point(|system| system.atoms.end <= member)..]
    }

    /// Each of these members, or places, with its system.
    pub fn members(&self, members: Range<usize>) -> impl Iterator<Item = (usize, &System)> {
        let mut rest = self.starting_at(members.start);
        members.map(move |member| {
            rest = &rest[usize::from(member == rest[0].atoms.end)..];
            (member, &rest[0])
        })
    }

    /// Where each member is in its system's grid.
    pub fn locate<T: Real>(&self, set: &Members<T>) -> Result<Result<Vec<Place>, Fault>> {
        let locate = |(member, system): (usize, &System)| {
            let (grid, position) = (self.grid(system), set.position(member).map(T::into));
            if !position.is_finite() {
                return Err(set.not_finite.at(set.atom(member)));
            }
            if grid.is_vast_at(position, self.bin_width) && !system.is_vast.load(Relaxed) {
                system.is_vast.store(true, Relaxed);
            }
            grid.locate(position).ok_or_else(|| set.too_far.at(set.atom(member)))
        };
        tabulate_or_fault(set.len(), |members| self.members(members).map(locate))
    }

    /// These grids stretched onto the cells of `fresh`, if it has the same systems and they serve.
    pub(super) fn refitted(mut self, fresh: &Self, cutoff: f64) -> Result<Option<Self>> {
        let (grids, bin_width) = (&self.grids.0, self.bin_width);
        let refit = |row: usize| {
            grids[row].as_ref().ok()?.refit(fresh.grids.0[row].as_ref().ok()?, cutoff, bin_width)
        };
        self.grids.0 = tabulate(grids.len(), |row| refit(row).ok_or(FaultKind::InvalidCell))?;
        let serves = |(kept, fresh): (&System, &System)| {
            (&kept.atoms, kept.lattice) == (&fresh.atoms, fresh.lattice)
                && self.grids.0[kept.lattice].is_ok()
                && !kept.is_refined()
        };
        Ok(self.list.iter().zip(&fresh.list).all(serves).then_some(self))
    }
}
