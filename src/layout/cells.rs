//! The binning, as a backend describes it and as callers get it.

use tch::{Kind, Tensor};

use crate::base::{Report, Result};
use crate::request::Request;
use crate::torch::with_counted_writes;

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

/// Each atom's bin and wrap, `[2, atoms, 3]`, and each grid, `[grids, 5, 3]`. Both are int32.
pub(crate) struct BinTables {
    pub places: Tensor,
    pub grids: Tensor,
    pub status: Tensor,
}

impl BinTables {
    pub fn zeroed(request: &Request) -> Result<Self> {
        let zeros = |shape: &[i64], kind| Tensor::f_zeros(shape, (kind, request.device));
        Ok(Self {
            places: zeros(&[2, request.atoms as i64, 3], Kind::Int)?,
            grids: zeros(&[request.systems().unwrap_or(1) as i64, 5, 3], Kind::Int)?,
            status: with_counted_writes(|| zeros(&[Report::WORDS], Kind::Int64))?,
        })
    }

    pub fn into_cells(self, request: &Request) -> Result<CellOutputs> {
        let (bins, cells) = (self.places.f_select(0, 0)?, request.atoms.next_power_of_two() as i64);

        let along = |axis| bins.f_select(1, axis)?.f_to_kind(Kind::Int64);
        let terms = [
            Some(along(1)?),
            Some(along(2)?),
            request.inputs.batch.as_ref().map(Tensor::shallow_clone),
        ];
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
        let [bins, wraps] = [0, 1].map(|part| self.places.f_select_copy(0, part));

        Ok(CellOutputs {
            order,
            starts,
            bins: bins?,
            wraps: wraps?,
            grids: self.grids,
            status: self.status,
        })
    }
}
