//! The arguments of the first backward, checked once and in the form that both backends read.

use tch::{Device, Kind, Tensor};

use super::argument::Argument;
use crate::base::limits::MAX_ATOMS;
use crate::base::{Error, Report, Result};

/// A list, and the gradients that have reached its deltas and distances.
pub(crate) struct Pullback<T> {
    pub grad_deltas: Option<T>,
    pub grad_distances: Option<T>,
    pub pairs: T,
    pub deltas: T,
    pub distances: T,
    pub status: T,
    /// Needed when `cells` is not zero.
    pub shifts: Option<T>,
    /// Which cell each atom has, when there are several.
    pub batch: Option<T>,
    pub atoms: i64,
    /// How many cells want a gradient.
    pub cells: i64,
}

/// Every tensor is contiguous, on `device`, and of the shape and type that a search gives it.
pub(crate) struct CheckedPullback {
    pub job: Pullback<Tensor>,
    pub device: Device,
    pub kind: Kind,
    pub index_kind: Kind,
    pub slots: usize,
}

impl Pullback<&Tensor> {
    /// Anyone can call the operator, so nothing is taken on trust.
    pub fn check(&self) -> Result<CheckedPullback> {
        let distances = Argument::new("distances", self.distances)?;
        let (kind, device) = (distances.float_kind()?, distances.device);
        let &[slots] = distances.shape() else { return Err(distances.wrong_shape("[slots]")) };
        let index_kind = Argument::new("pairs", self.pairs)?.index_kind()?;
        for (name, count, least) in [("atoms", self.atoms, slots.min(1)), ("cells", self.cells, 0)]
        {
            if !(least..=MAX_ATOMS as i64).contains(&count) {
                return Err(Error::argument(name, format!("{least} to {MAX_ATOMS}"), count));
            }
        }
        if self.cells > 0 && self.shifts.is_none() {
            return Err(Error::argument("shifts", "shifts, for the cell's gradient", "none"));
        }
        let plain = |name, tensor: &Tensor, shape: &[i64], kind| {
            let argument = Argument::new(name, tensor)?;
            argument.require_device(device)?;
            argument.require_shape(shape)?;
            argument.plain(kind)
        };
        let optional = |name, tensor: Option<&Tensor>, shape: &[i64], kind| {
            tensor.map(|tensor| plain(name, tensor, shape, kind)).transpose()
        };
        Argument::status(self.status)?;
        let job = Pullback {
            grad_deltas: optional("grad_deltas", self.grad_deltas, &[slots, 3], kind)?,
            grad_distances: optional("grad_distances", self.grad_distances, &[slots], kind)?,
            pairs: plain("pairs", self.pairs, &[2, slots], index_kind)?,
            deltas: plain("deltas", self.deltas, &[slots, 3], kind)?,
            distances: distances.plain(kind)?,
            status: plain("status", self.status, &[Report::WORDS], Kind::Int64)?,
            shifts: optional("shifts", self.shifts, &[slots, 3], Kind::Int)?,
            batch: self
                .batch
                .map(|batch| {
                    Argument::new("batch", batch)?.per_atom(Kind::Int64, self.atoms, device)
                })
                .transpose()?,
            atoms: self.atoms,
            cells: self.cells,
        };
        Ok(CheckedPullback { job, device, kind, index_kind, slots: slots as usize })
    }
}
