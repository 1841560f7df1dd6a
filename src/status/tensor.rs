//! Statuses that travel as tensors, the only form that every compiler of models lets through.

use tch::{Device, Kind, Tensor};

use super::handle::NeighborStatus;
use super::registry::registry;
use crate::base::{Error, Report, Result};
use crate::cuda::{self, Queue};
use crate::request::{Argument, host_rows};
use crate::torch::WeakStorage;

/// What a status tensor stands for.
pub(crate) struct Watched {
    /// The search that made its storage, if any.
    pub search: Option<NeighborStatus>,
    /// Its contents at this point of the stream, unless they are known to be the search's.
    pub contents: Option<NeighborStatus>,
}

impl Watched {
    pub fn of(status: &Tensor) -> Result<Self> {
        let argument = Argument::status(status)?;
        let search = NeighborStatus::bound_to(status)?;
        let contents = if argument.device == Device::Cpu {
            // SAFETY: four contiguous int64 on the CPU, which are copied at once.
            let report = unsafe { host_rows::<Report>(&argument.plain(Kind::Int64)?, 1)[0] };
            let own = search.as_ref().and_then(|search| search.state.glance());
            (own.map(Report::words) != Some(report.words())).then(|| NeighborStatus::known(report))
        } else {
            // Reading would wait for the stream, so torch's count of writes has to tell.
            let storage = search.as_ref().and_then(|search| search.state.tensor.get());
            let is_own = argument.is_plain() && storage.is_some_and(|own| own.is_unwritten(status));
            let read = |queue| {
                NeighborStatus::queued(
                    cuda::publish(&argument.plain(Kind::Int64)?, &queue)?,
                    &queue,
                )
            };
            if is_own { None } else { Queue::on(argument.device)?.map(read).transpose()? }
        };
        Ok(Self { search, contents })
    }

    /// A fault in either one is the tensor's.
    pub fn statuses(&self) -> impl Iterator<Item = &NeighborStatus> {
        self.search.iter().chain(&self.contents)
    }
}

impl NeighborStatus {
    /// The status behind a status tensor that an operator returned, as from a TorchScript model.
    /// Never waits, and may be called during or after graph capture.
    ///
    /// A copy of the tensor works too, as does one that has been written to. Those are read at
    /// this point of the stream, and only once unless this call is captured.
    pub fn watch(status: &Tensor) -> Result<Self> {
        let Watched { search, contents } = Watched::of(status)?;
        contents.or(search).ok_or_else(|| Error::argument("status", "a status tensor", "another"))
    }

    /// That of the call which made this tensor's storage, whatever it holds by now.
    pub(crate) fn bound_to(status: &Tensor) -> Result<Option<Self>> {
        Argument::status(status)?;
        // SAFETY: an `Argument` has a storage.
        let identity = unsafe { WeakStorage::identity(status) };
        let state = registry().bound.get(&identity).cloned();
        Ok(state.map(Self::holding))
    }

    /// Makes `tensor`, a status tensor, stand for this status until it is written to.
    pub(crate) fn bind(&self, tensor: &Tensor) {
        // SAFETY: a search's status tensor has a storage.
        let (identity, weak) = unsafe { (WeakStorage::identity(tensor), WeakStorage::new(tensor)) };
        if self.state.tensor.set(weak).is_ok() {
            registry().bind(identity, self.state.clone());
        }
    }
}
