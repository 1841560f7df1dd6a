//! The cells and periodic axes that the host can read.

use tch::{Device, Kind, Tensor};

use super::argument::host_rows;
use super::declared::Inputs;
use crate::geometry::Vec3;

/// Each slice has one entry for all systems or one for each, or is empty.
#[derive(Clone, Copy)]
pub(crate) struct Lattices<'a> {
    doubles: &'a [[Vec3; 3]],
    singles: &'a [[Vec3<f32>; 3]],
    pbc: &'a [[u8; 3]],
    axes: [bool; 3],
}

/// # Safety
/// `table` is a request's, and consists of values of `R` if it is of that `kind`.
unsafe fn on_host<R>(table: &Option<Tensor>, kind: Kind) -> &[R] {
    let table = table.as_ref().filter(|t| t.kind() == kind && t.device() == Device::Cpu);
    // SAFETY: the caller's promise; a request's tensors are contiguous inputs.
    table.map_or(&[], |table| unsafe {
        host_rows(table, table.numel() * kind.elt_size_in_bytes() / size_of::<R>())
    })
}

impl<'a> Lattices<'a> {
    /// `axes` stands in for a pbc tensor.
    pub(super) fn new(inputs: &'a Inputs, axes: [bool; 3]) -> Self {
        // SAFETY: a system's cell is three rows of three floats, and its pbc three one-byte bools.
        unsafe {
            Self {
                doubles: on_host(&inputs.cell, Kind::Double),
                singles: on_host(&inputs.cell, Kind::Float),
                pbc: on_host(&inputs.pbc, Kind::Bool),
                axes,
            }
        }
    }

    /// Zero when there is none on the host.
    pub fn cell(&self, system: usize) -> [Vec3; 3] {
        let single = || row(self.singles, system).map(|cell| cell.map(|row| row.map(f64::from)));
        row(self.doubles, system).or_else(single).unwrap_or_default()
    }

    pub fn pbc(&self, system: usize) -> [bool; 3] {
        row(self.pbc, system).map_or(self.axes, |axes| axes.map(|axis| axis != 0))
    }

    pub(super) fn any_is_periodic(&self) -> bool {
        (0..self.pbc.len().max(1)).any(|system| self.pbc(system).contains(&true))
    }
}

fn row<R: Copy>(rows: &[R], system: usize) -> Option<R> {
    rows.get(if rows.len() == 1 { 0 } else { system }).copied()
}
