//! The binning itself, for users who walk it in a kernel of their own.

use tch::{Kind, Tensor};

use crate::dispatch;
use crate::error::Result;
use crate::guarded::Guarded;
use crate::options::Options;
use crate::request::{Form, Request};
use crate::system::System;

/// What a bin's `y`, its `z` and the system are multiplied by in a cell's number.
const CELL_STRIDES: [i64; 3] = [19_349_663, 83_492_791, 73_856_093];

/// Atoms sorted into `M` cells, where `M` is the least power of two that is at least their number.
///
/// Space is cut into bins at least a cutoff wide. Bin `(x, y, z)` of system `s` goes in cell
/// `(x + 19349663 y + 83492791 z + 73856093 s) mod M`, which keeps memory linear however empty the
/// space. `docs/formats.md` gives the walk that yields the pair list.
#[derive(Debug)]
#[non_exhaustive]
pub struct CellOutputs {
    /// `[atoms]` int64: the atoms in cell order.
    pub order: Tensor,
    /// `[M + 1]` int64: cell `c` has the atoms `order[starts[c]..starts[c + 1]]`.
    pub starts: Tensor,
    /// `[atoms, 3]` int32: each atom's bin.
    pub bins: Tensor,
    /// `[atoms, 3]` int32: the lattice vectors by which each atom lies beyond its bin.
    pub wraps: Tensor,
    /// `[1 or systems, 5, 3]` int32: the bins along each axis, the reach along each axis, and then
    /// for each axis the shift that one lap around it adds.
    pub grids: Tensor,
    pub(crate) status: Tensor,
}

/// The result of [`cell_list`].
pub type CellList = Guarded<CellOutputs>;

/// Bins the atoms. The sizes follow from the shapes, so it cannot overflow, never waits, and can
/// be captured. Faults in the data still travel in the status.
pub fn cell_list(system: &System, cutoff: f64) -> Result<CellList> {
    let system = System { types: None, type_cutoffs: None, centers: None, ..*system };
    let request = Request { form: Form::Bins, ..Request::new(&system, &Options::new(cutoff))? };
    let (tables, status) = dispatch::describe_bins(&request)?;
    let (bins, cells) = (tables.places.f_select(0, 0)?, request.atoms.next_power_of_two() as i64);

    let along = |axis| bins.f_select(1, axis)?.f_to_kind(Kind::Int64);
    let terms = [Some(along(1)?), Some(along(2)?), request.batch];
    let mut cell = along(0)?;
    for (term, stride) in terms.iter().zip(CELL_STRIDES) {
        if let Some(term) = term {
            cell = cell.f_add(&term.f_bitwise_and(cells - 1)?.f_mul_scalar(stride)?)?;
        }
    }
    let (sorted, order) = cell.f_bitwise_and(cells - 1)?.f_sort_stable(true, 0, false)?;
    let numbers = Tensor::f_arange(cells + 1, (Kind::Int64, request.device))?;
    let starts = numbers.f_searchsorted(&sorted, false, false, "left", None::<Tensor>)?;
    // Copies, because an operator's results may not share memory.
    let [bins, wraps] = [0, 1].map(|part| tables.places.f_select_copy(0, part));
    let outputs = CellOutputs {
        order,
        starts,
        bins: bins?,
        wraps: wraps?,
        grids: tables.grids,
        status: tables.status,
    };
    Ok(Guarded::new(outputs, status))
}
