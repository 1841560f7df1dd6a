//! Statuses that travel as tensors, the only form that every compiler of models lets through.

use std::collections::HashMap;
use std::sync::Arc;

use tch::{Device, Kind, Tensor};

use super::NeighborStatus;
use super::state::State;
use super::unread::registry;
use crate::argument::{Argument, host_rows};
use crate::cuda::{self, Gpu, Stream};
use crate::error::Result;
use crate::ffi::torch::WeakStorage;
use crate::report::Report;

/// From the identity of a status tensor's storage to its status.
#[derive(Default)]
pub(super) struct Bindings {
    states: HashMap<usize, Arc<State>>,
    purge_above: usize,
}

impl Bindings {
    fn insert(&mut self, identity: usize, state: Arc<State>) {
        if self.states.len() > self.purge_above {
            self.states.retain(|_, state| state.tensor.get().is_some_and(WeakStorage::is_alive));
            self.purge_above = 2 * self.states.len() + 32;
        }
        self.states.insert(identity, state);
    }
}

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
        let Device::Cuda(index) = argument.device else {
            // SAFETY: four contiguous int64 on the CPU.
            return Ok(Self::known(unsafe { host_rows::<Report>(&words, 1) }[0]));
        };
        let stream = Stream::current(Gpu::get(index)?)?;
        let _entered = stream.gpu.enter()?;
        let capture = stream.capture()?;
        Self::queued(cuda::publish(&words, stream, capture.is_some())?, capture.as_ref())
    }

    /// The status that a status tensor stands for, unless the tensor is a copy.
    pub(crate) fn bound_to(status: &Tensor) -> Result<Option<Self>> {
        let argument = Argument::new("status", status)?;
        argument.index_kind()?;
        argument.require_shape(&[Report::WORDS])?;
        // SAFETY: an `Argument` has a storage.
        let identity = unsafe { WeakStorage::identity(status) };
        let state = registry().bindings.states.get(&identity).cloned();
        Ok(state.map(|state| Self { _held: state.held.clone(), state }))
    }

    /// Makes `tensor`, a status tensor that nothing else will write, stand for this status.
    pub(crate) fn bind(&self, tensor: &Tensor) {
        // SAFETY: a search's status tensor has a storage.
        let (identity, weak) = unsafe { (WeakStorage::identity(tensor), WeakStorage::new(tensor)) };
        if self.state.tensor.set(weak).is_ok() {
            registry().bindings.insert(identity, self.state.clone());
        }
    }
}
