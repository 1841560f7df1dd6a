//! Statuses that travel as tensors, the only form that every compiler of models lets through.

use tch::{Kind, Tensor};

use super::handle::NeighborStatus;
use super::registry::registry;
use crate::base::{Report, Result};
use crate::cuda::{self, Queue};
use crate::request::{Argument, host_rows};
use crate::torch::WeakStorage;

impl NeighborStatus {
    /// The status behind a status tensor that an operator returned, as from a TorchScript model.
    /// Never waits, and may be called during or after graph capture.
    ///
    /// A copy of the tensor works too, but is read at this point of the stream, and only once
    /// unless this call is captured.
    pub fn watch(status: &Tensor) -> Result<Self> {
        if let Some(bound) = Self::bound_to(status)? {
            return Ok(bound);
        }
        let argument = Argument::new("status", status)?;
        let words = argument.plain(Kind::Int64)?;
        let Some(queue) = Queue::on(argument.device)? else {
            // SAFETY: four contiguous int64 on the CPU.
            return Ok(Self::known(unsafe { host_rows::<Report>(&words, 1) }[0]));
        };
        Self::queued(cuda::publish(&words, &queue)?, &queue)
    }

    /// The status that a status tensor stands for, unless the tensor is a copy.
    fn bound_to(status: &Tensor) -> Result<Option<Self>> {
        let argument = Argument::new("status", status)?;
        argument.index_kind()?;
        argument.require_shape(&[Report::WORDS])?;
        // SAFETY: an `Argument` has a storage.
        let identity = unsafe { WeakStorage::identity(status) };
        Ok(registry().bound.get(&identity).cloned().map(Self::holding))
    }

    /// Whether some tensor stands for this status.
    pub(crate) fn is_bound(&self) -> bool {
        self.state.tensor.get().is_some()
    }

    /// Makes `tensor`, a status tensor that nothing else will write, stand for this status.
    pub(crate) fn bind(&self, tensor: &Tensor) {
        // SAFETY: a search's status tensor has a storage.
        let (identity, weak) = unsafe { (WeakStorage::identity(tensor), WeakStorage::new(tensor)) };
        if self.state.tensor.set(weak).is_ok() {
            registry().bind(identity, self.state.clone());
        }
    }
}
