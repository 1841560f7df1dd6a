//! The systems of a batch, each with its grid, and the faults of the input.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::base::{Fault, FaultKind, Result};
use crate::cpu::parallel::{concat, map, ranges, tabulate, tabulate_ranges};
use crate::geometry::{Grid, Mesh, Place, Real, Vec3};
use crate::request::{Request, host_rows};

/// Up to this many atoms and images, trying them all is faster than looking for bins.
pub(super) const FEW_CANDIDATES: usize = 256;
/// Grids per task.
const GRIDS: usize = 32;

/// A run of atoms with one batch index.
pub(in crate::cpu) struct System {
    pub atoms: Range<usize>,
    /// Its grid's, unless it is too small for bins or too vast for the grid's.
    pub mesh: Mesh,
    /// Its grid's bins may hold atoms that are far apart.
    pub(super) is_vast: AtomicBool,
    row: usize,
}

pub(in crate::cpu) struct Systems {
    /// Those that have atoms, in batch order. Their grids have no fault.
    pub(super) list: Vec<System>,
    /// One for all systems, or one for each row of the cell or pbc.
    pub(super) grids: Vec<Result<Grid, FaultKind>>,
    pub(super) bin_width: f64,
}

impl System {
    pub(super) fn grid_in<'a>(&self, grids: &'a [Result<Grid, FaultKind>]) -> &'a Grid {
        grids[self.row].as_ref().expect("a faulty cell has no atoms")
    }
}

impl Systems {
    /// With `small_unbinned`, a small system is one bin.
    pub fn new(
        request: &Request,
        bin_width: f64,
        small_unbinned: bool,
    ) -> Result<Result<Self, Fault>> {
        // SAFETY: a request's batch is contiguous int64, with an index for each atom.
        let batch =
            request.inputs.batch.as_ref().map(|batch| unsafe { host_rows(batch, request.atoms) });
        let starts = match batch.map(|batch| run_starts(batch, request.systems())).transpose()? {
            None => vec![0],
            Some(Ok(starts)) => starts,
            Some(Err(fault)) => return Ok(Err(fault)),
        };
        let (grids, atoms) = (lay_grids(request, bin_width)?, request.atoms);
        let row_at = |start: usize| batch.filter(|_| grids.len() > 1).map_or(0, |b| b[start] as _);
        let faulty = AtomicBool::new(false);
        let list = tabulate(starts.len(), |number| {
            let atoms = starts[number]..starts.get(number + 1).copied().unwrap_or(atoms);
            let row = row_at(atoms.start);
            let grid = grids[row].as_ref().inspect_err(|_| faulty.store(true, Relaxed));
            let mesh = grid.map_or(Mesh::default(), |grid| {
                let is_small = atoms.len() * grid.one_bin().shell_size() <= FEW_CANDIDATES;
                if small_unbinned && is_small { grid.one_bin() } else { grid.mesh() }
            });
            System { atoms, mesh, is_vast: AtomicBool::new(false), row }
        })?;
        let fault = |system: &System| Some(grids[system.row].as_ref().err()?.at(system.row));
        let gravest = faulty.into_inner().then(|| list.iter().filter_map(fault).min()).flatten();
        Ok(gravest.map_or(Ok(Self { list, grids, bin_width }), Err))
    }

    pub fn grid(&self, system: &System) -> &Grid {
        system.grid_in(&self.grids)
    }

    /// `None` for a faulty cell, which has no atoms.
    pub fn grids(&self) -> impl ExactSizeIterator<Item = Option<&Grid>> {
        self.grids.iter().map(|grid| grid.as_ref().ok())
    }

    /// The system of `atom`, and those after it.
    pub fn starting_at(&self, atom: usize) -> &[System] {
        &self.list[self.list.partition_point(|system| system.atoms.end <= atom)..]
    }

    /// Each of these atoms, or places, with its system.
    pub fn members(&self, atoms: Range<usize>) -> impl Iterator<Item = (usize, &System)> {
        let mut rest = self.starting_at(atoms.start);
        atoms.map(move |atom| {
            rest = &rest[usize::from(atom == rest[0].atoms.end)..];
            (atom, &rest[0])
        })
    }

    /// Where each atom is in its system's grid.
    pub fn locate<T: Real>(&self, positions: &[Vec3<T>]) -> Result<Result<Vec<Place>, Fault>> {
        let locate = |(atom, system): (usize, &System)| {
            let (grid, position) = (self.grid(system), positions[atom].map(T::into));
            if !position.is_finite() {
                return Err(FaultKind::NonFinitePosition.at(atom));
            }
            if grid.is_vast_at(position, self.bin_width) && !system.is_vast.load(Relaxed) {
                system.is_vast.store(true, Relaxed);
            }
            grid.locate(position).ok_or(FaultKind::AtomTooFar.at(atom))
        };
        let faulty = AtomicBool::new(false);
        let located = tabulate_ranges(positions.len(), |atoms| {
            self.members(atoms).map(|member| {
                locate(member).inspect_err(|_| faulty.store(true, Relaxed)).unwrap_or_default()
            })
        })?;
        let faults = self.members(0..positions.len()).filter_map(|member| locate(member).err());
        let gravest = faulty.into_inner().then(|| faults.min()).flatten();
        Ok(gravest.map_or(Ok(located), Err))
    }

    /// These grids stretched onto the cells of `fresh`, if it has the same systems and they serve.
    pub(super) fn refitted(mut self, fresh: &Self, cutoff: f64) -> Result<Option<Self>> {
        let (grids, bin_width) = (&self.grids, self.bin_width);
        let refit = |row: usize| {
            grids[row].as_ref().ok()?.refit(fresh.grids[row].as_ref().ok()?, cutoff, bin_width)
        };
        self.grids = tabulate(grids.len(), |row| refit(row).ok_or(FaultKind::InvalidCell))?;
        let serves = |(kept, fresh): (&System, &System)| {
            (&kept.atoms, kept.row) == (&fresh.atoms, fresh.row)
                && self.grids[kept.row].is_ok()
                && !kept.is_refined()
        };
        Ok(self.list.iter().zip(&fresh.list).all(serves).then_some(self))
    }
}

/// The first atom of each run of one index.
fn run_starts(batch: &[i64], rows: Option<usize>) -> Result<Result<Vec<usize>, Fault>> {
    let is_start = |&atom: &usize| atom == 0 || batch[atom] != batch[atom - 1];
    let is_bad = |&atom: &usize| {
        batch[atom] < if atom == 0 { 0 } else { batch[atom - 1] }
            || rows.is_some_and(|rows| batch[atom] >= rows as i64)
    };
    let surveys = map(ranges(batch.len()), |atoms| {
        (atoms.clone().find(is_bad), atoms.filter(is_start).count())
    })?;
    if let Some(atom) = surveys.iter().find_map(|&(bad, _)| bad) {
        return Ok(Err(FaultKind::InvalidBatch.at(atom)));
    }
    let counts = surveys.iter().map(|&(_, starts)| starts);
    concat(ranges(batch.len()).zip(counts), |atoms| atoms.filter(is_start)).map(Ok)
}

fn lay_grids(request: &Request, bin_width: f64) -> Result<Vec<Result<Grid, FaultKind>>> {
    let lattices = request.lattices();
    let lay = |row: usize| Grid::new(lattices.cell(row), lattices.pbc(row), bin_width);
    let rows = request.systems().unwrap_or(1);
    let parts =
        (0..rows).step_by(GRIDS).map(|row| (row..rows.min(row + GRIDS), GRIDS.min(rows - row)));
    concat(parts, |rows| rows.map(lay))
}
