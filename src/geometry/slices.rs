//! Three directions along which to cut a system into compact parts.

use super::lattice::Grid;
use super::vector::Vec3;
use crate::base::FaultKind;

/// Each reads a position's fraction of the reduced cell, or along an open axis a multiple of its
/// height. So its length is one over the thickness of a unit.
pub(crate) fn slicing_axes(cell: [Vec3; 3], periodic: [bool; 3]) -> Result<[Vec3; 3], FaultKind> {
    let lengths = (0..3).filter(|&a| periodic[a]).map(|a| cell[a].max_abs());
    // So short that no limit on images is met.
    let cutoff = 1e-15 * lengths.reduce(f64::min).unwrap_or(1.0);
    Grid::new(cell, periodic, cutoff).map(|grid| grid.to_grid)
}
