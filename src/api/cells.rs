//! The binning itself, for users who walk it in a kernel of their own.

use super::guarded::Guarded;
use crate::base::Result;
use crate::engine;
use crate::layout::CellOutputs;
use crate::request::System;

/// The result of [`cell_list`].
pub type CellList = Guarded<CellOutputs>;

/// Bins the atoms. The sizes follow from the shapes, so it cannot overflow, never waits, and can
/// be captured. Faults in the data still travel in the status.
pub fn cell_list(system: &System, cutoff: f64) -> Result<CellList> {
    engine::cell_list(system, cutoff).map(|(outputs, status)| Guarded::new(outputs, status))
}
