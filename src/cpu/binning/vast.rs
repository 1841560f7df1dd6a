//! Bins for systems that span more cutoffs than a grid has bins.
//!
//! The grid's bins would then hold atoms that are far apart, and the search would be quadratic. So
//! such an axis is cut into as many bins as it needs, and only the occupied ones are numbered.
//! Neighbours stay neighbours, which is all that a shell relies on.

use std::sync::atomic::Ordering::Relaxed;

use super::sort::{Entry, sorted};
use super::systems::{FEW_CANDIDATES, System, Systems};
use crate::base::Result;
use crate::cpu::parallel::tabulate;
use crate::geometry::{Bin, Place, Real, Vec3};

impl System {
    pub(super) fn is_refined(&self) -> bool {
        self.is_vast.load(Relaxed) && self.atoms.len() > FEW_CANDIDATES
    }
}

pub(super) fn refine<T: Real>(
    Systems { list, grids, bin_width }: &mut Systems,
    positions: &[Vec3<T>],
    located: &mut [Place],
) -> Result<()> {
    for system in list.iter_mut().filter(|system| system.is_refined()) {
        let (grid, positions) = (system.grid_in(grids), &positions[system.atoms.clone()]);
        let located = &mut located[system.atoms.clone()];
        for axis in (0..3).filter(|&axis| grid.has_most_bins(axis)) {
            let fine = |atom: usize| grid.fine_bin(axis, positions[atom].map(T::into), *bin_width);
            let entry = |atom| Entry::new(0, fine(atom).0.abs_diff(i64::MIN), atom);
            let entries = sorted(tabulate(positions.len(), entry)?)?;
            let occupied = || entries.chunk_by(|a, b| a.key() == b.key());

            // A periodic axis may end in part of a bin, so the two at each end become one.
            let last = occupied().count().saturating_sub(3);
            let merged = last / Bin::PER_AXIS as usize + 1;
            for (rank, members) in occupied().enumerate() {
                for atom in members.iter().map(|entry| entry.atom()) {
                    let Place { bin, wrap } = located[atom];
                    let bin = bin.with(axis, (rank.saturating_sub(1).min(last) / merged) as i32);
                    located[atom] = Place { bin, wrap: wrap + fine(atom).1 };
                }
            }
            if grid.is_periodic(axis) {
                system.mesh.bins[axis] = (last / merged + 1) as i32;
            }
        }
    }
    Ok(())
}
