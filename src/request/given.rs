//! A list that the caller gives. Anyone can call an operator, so nothing is taken on trust.

use tch::{Device, Kind, Tensor};

use super::argument::Argument;
use super::tables;
use crate::base::limits::MAX_ATOMS;
use crate::base::{Error, Limit, Result};

/// The `(i, j, S)` of each slot, and each atom's cell, as they came.
#[derive(Clone, Copy)]
pub(crate) struct Indices<'a> {
    pub pairs: &'a Tensor,
    pub shifts: Option<&'a Tensor>,
    pub batch: Option<&'a Tensor>,
}

/// Every tensor is contiguous, on `device` and of its stated shape. No index has been looked at.
pub(crate) struct GivenPairs {
    /// `[2, slots]`, int32 or int64.
    pub pairs: Tensor,
    /// `[slots, 3]`: int32, int64, float32 or float64.
    pub shifts: Option<Tensor>,
    /// `[atoms]` int64. Without it every slot has cell 0.
    pub batch: Option<Tensor>,
    pub slots: usize,
    pub atoms: usize,
    pub cells: usize,
    pub device: Device,
    /// Of the floats that go with the list.
    pub kind: Kind,
}

impl GivenPairs {
    /// `floats` says where the list has to be, and its float type.
    pub(super) fn new(indices: Indices, floats: &Argument, atoms: i64, cells: i64) -> Result<Self> {
        let (kind, device) = (floats.float_kind()?, floats.device);
        let pairs = Argument::new("pairs", indices.pairs)?;
        let index_kind = pairs.index_kind()?;
        pairs.require_device(device)?;
        let &[2, slots] = pairs.shape() else { return Err(pairs.wrong_shape("[2, slots]")) };
        let shifts = indices.shifts.map(|shifts| {
            let shifts = Argument::new("shifts", shifts)?;
            shifts.beside(device, &[slots, 3], shifts.number_kind()?)
        });
        let per_atom = |batch| Argument::new("batch", batch)?.per_atom(Kind::Int64, atoms, device);
        Ok(Self {
            pairs: pairs.plain(index_kind)?,
            shifts: shifts.transpose()?,
            batch: indices.batch.map(per_atom).transpose()?,
            slots: slots as usize,
            atoms: atoms as usize,
            cells: cells as usize,
            device,
            kind,
        })
    }

    /// Floats of any type, in the form of this list's.
    pub(super) fn floats(&self, name: &'static str, of: &Tensor, shape: &[i64]) -> Result<Tensor> {
        let argument = Argument::new(name, of)?;
        argument.float_kind()?;
        argument.beside(self.device, shape, self.kind)
    }

    /// Uninitialised floats.
    pub fn empty(&self, shape: &[usize]) -> Result<Tensor> {
        let shape: Vec<_> = shape.iter().map(|&size| size as i64).collect();
        Ok(Tensor::f_empty(shape, (self.kind, self.device))?)
    }
}

/// The arguments of `pair_vectors`.
pub(crate) struct Vectors {
    pub list: GivenPairs,
    pub positions: Tensor,
    /// `list.cells` of them, in their own float type, on the host or beside the positions.
    pub cells: Option<Tensor>,
    pub wants_gradient: bool,
}

impl Vectors {
    pub fn new(positions: &Tensor, cell: Option<&Tensor>, indices: Indices) -> Result<Self> {
        let positions = Argument::new("positions", positions)?;
        let &[atoms, 3] = positions.shape() else {
            return Err(positions.wrong_shape("[atoms, 3]"));
        };
        if atoms as usize > MAX_ATOMS {
            return Err(Limit::Atoms.into());
        }
        let cell = cell.map(|cell| Argument::new("cell", cell)).transpose()?;
        let cells = cell.as_ref().map(|cell| tables::cell(cell, positions.device)).transpose()?;
        let systems = cell.as_ref().map(Argument::shape).filter(|shape| shape.len() == 3);
        let count = systems.map_or(cell.is_some().into(), |shape| shape[0]);
        let mut list = GivenPairs::new(indices, &positions, atoms, count)?;
        if cell.is_some() && list.shifts.is_none() {
            return Err(Error::argument(
                "shifts",
                "the list's shifts, to go with the cell",
                "none",
            ));
        }
        if systems.is_none() {
            list.batch = None;
        } else if count != 1 && list.batch.is_none() {
            let expected = format!("a batch index, since cell has {count} systems");
            return Err(Error::argument("batch", expected, "none"));
        }
        let wants_gradient = cell.iter().chain([&positions]).any(Argument::wants_gradient);
        Ok(Self { positions: positions.plain(list.kind)?, list, cells, wants_gradient })
    }
}
