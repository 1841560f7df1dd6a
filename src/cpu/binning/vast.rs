//! Bins for systems that span more cutoffs than a grid has bins.
//!
//! The grid's bins would then hold atoms that are far apart, and the search would be quadratic. So
//! such an axis is cut into as many bins as it needs, and only the occupied ones are numbered.
//! Neighbours stay neighbours, which is all that a shell relies on.

use std::sync::atomic::Ordering::Relaxed;

use super::sort::{Entry, sorted};
use super::systems::{FEW_CANDIDATES, System, Systems};
use crate::base::Result;
use crate::cpu::members::Members;
use crate::cpu::parallel::tabulate;
use crate::geometry::{Bin, Place, Real};

/// A set whose members have been located, and not yet sorted.
pub(super) struct Located<'a, T> {
    pub set: Members<'a, T>,
    pub systems: Systems,
    pub places: Vec<Place>,
}

impl System {
    pub(super) fn is_refined(&self) -> bool {
        self.is_vast.load(Relaxed) && self.atoms.len() > FEW_CANDIDATES
    }
}

/// A bin that holds only queries is numbered too, so that both sets share their bins.
pub(super) fn refine<T: Real>(
    points: &mut Located<T>,
    queries: Option<&mut Located<T>>,
) -> Result<()> {
    let Located { set, systems: Systems { list, grids, bin_width }, places } = points;
    let (query_set, query_systems, query_places) = match queries {
        Some(queries) => (&queries.set, &queries.systems.list[..], &mut queries.places[..]),
        None => (&*set, &[][..], &mut [][..]),
    };
    for system in list.iter_mut().filter(|system| system.is_refined()) {
        let asking = query_systems.binary_search_by_key(&system.searched, |own| own.searched);
        let asking = asking.map_or(0..0, |number| query_systems[number].atoms.clone());
        let (grid, own) = (grids.of(system.lattice), system.atoms.clone());
        // The system's points come first, and then its queries.
        let as_query = |at: usize| at.checked_sub(own.len()).map(|query| asking.start + query);
        let position = |at: usize| match as_query(at) {
            Some(query) => query_set.position(query),
            None => set.position(own.start + at),
        };
        for axis in (0..3).filter(|&axis| grid.has_most_bins(axis)) {
            let fine = |at: usize| grid.fine_bin(axis, position(at).map(T::into), *bin_width);
            let entry = |at| Entry::new(0, fine(at).0.abs_diff(i64::MIN), at);
            let entries = sorted(tabulate(own.len() + asking.len(), entry)?)?;
            let occupied = || entries.chunk_by(|a, b| a.key() == b.key());

            // A periodic axis may end in part of a bin, so the two at each end become one.
            let last = occupied().count().saturating_sub(3);
            let merged = last / Bin::PER_AXIS as usize + 1;
            for (rank, members) in occupied().enumerate() {
                for at in members.iter().map(|entry| entry.atom()) {
                    let place = match as_query(at) {
                        Some(query) => &mut query_places[query],
                        None => &mut places[own.start + at],
                    };
                    let along = (rank.saturating_sub(1).min(last) / merged) as i32;
                    *place =
                        Place { bin: place.bin.with(axis, along), wrap: place.wrap + fine(at).1 };
                }
            }
            if grid.is_periodic(axis) {
                system.mesh.bins[axis] = (last / merged + 1) as i32;
            }
        }
    }
    Ok(())
}
