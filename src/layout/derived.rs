//! The tensors of the lists that follow from another.

use tch::{Device, Kind, Tensor};

use super::outputs::Outputs;
use crate::base::{Report, Result};
use crate::request::Within;
use crate::torch::with_counted_writes;

/// Uninitialised.
pub(crate) fn new_status(device: Device) -> Result<Tensor> {
    Ok(with_counted_writes(|| Tensor::f_empty([Report::WORDS], (Kind::Int64, device)))?)
}

/// What `within` leaves of a list.
pub(crate) struct Shorter {
    /// Says nothing yet of what else may follow from it.
    pub outputs: Outputs,
    /// `[P]` int64: each slot's place in the longer list, or for padding the one past its last.
    pub origins: Option<Tensor>,
}

impl Shorter {
    /// Uninitialised, but for the status.
    pub fn allocate(job: &Within, slots: usize, status: Tensor) -> Result<Self> {
        let empty = |shape: &[i64], kind| Tensor::f_empty(shape, (kind, job.list.device));
        let (size, rows) = (slots as i64, job.ends[0] as i64);
        let outputs = Outputs {
            pairs: empty(&[2, size], job.list.pairs.kind())?,
            deltas: empty(&[size, 3], job.kind)?,
            distances: empty(&[size], job.kind)?,
            shifts: job.shifts.as_ref().map(|_| empty(&[size, 3], Kind::Int)).transpose()?,
            offsets: job.offsets.as_ref().map(|_| empty(&[rows + 1], Kind::Int64)).transpose()?,
            counts: None,
            no_reverse: None,
            type_cutoffs: None,
            batch: None,
            ends: job.ends,
            cutoff: job.cutoff,
            status,
            slots,
        };
        let origins = job.wants_origins.then(|| empty(&[size], Kind::Int64)).transpose()?;
        Ok(Self { outputs, origins })
    }
}

/// Each two slots `a < b` of a list that share their `i`, in order, and then any padding.
#[derive(Debug)]
#[non_exhaustive]
pub struct TripletOutputs {
    /// `[2, T]` int64: the rows are `a` and `b`. Padding has `a == b`, among the list's own padding
    /// if it has any.
    pub slots: Tensor,
    /// A `Report`, on the device.
    pub(crate) status: Tensor,
}

impl TripletOutputs {
    /// Uninitialised, but for the status.
    pub(crate) fn allocate(slots: usize, status: Tensor) -> Result<Self> {
        let slots = Tensor::f_empty([2, slots as i64], (Kind::Int64, status.device()))?;
        Ok(Self { slots, status })
    }

    /// The number of triplets, as a 0-d int64 tensor on the list's device. Each call gives a new one.
    pub fn count(&self) -> Result<Tensor> {
        Ok(self.status.f_select_copy(0, Report::COUNT_WORD)?)
    }

    /// `[T]` bool, false at padding. After a failure it is true throughout.
    pub fn mask(&self) -> Result<Tensor> {
        let places = Tensor::f_arange(self.slots.size()[1], (Kind::Int64, self.slots.device()))?;
        Ok(places.f_lt_tensor(&self.status.f_get(Report::COUNT_WORD)?)?)
    }
}
