//! Sends the calls of a list with a skin to their device's candidates.

use super::dispatch;
use crate::base::Result;
use crate::cuda::{self, Queue};
use crate::layout::Outputs;
use crate::request::{Request, Wider};
use crate::status::NeighborStatus;
use crate::{cpu, ffi};

/// Without a width, every call is a fresh search.
#[derive(Debug, Default)]
pub(super) struct Skin {
    width: f64,
    on_host: cpu::Skin,
    on_gpu: cuda::Skin,
    fresh_searches: usize,
}

impl Skin {
    pub fn new(width: f64) -> Self {
        Self { width, ..Self::default() }
    }

    /// Of the calls that have ended.
    pub fn rebuilds(&self) -> usize {
        self.fresh_searches + self.on_host.rebuilds + self.on_gpu.rebuilds()
    }

    /// For a sorted request. If it `may_wait`, a GPU counts its candidates first.
    pub fn search(
        &mut self,
        request: &Request,
        may_wait: bool,
    ) -> Result<(Outputs, NeighborStatus)> {
        let wider = (self.width > 0.0 && request.size.is_some())
            .then(|| Wider::of(request, self.width))
            .flatten();
        let Some(wider) = wider else {
            return dispatch::search_quietly(request).inspect(|_| self.fresh_searches += 1);
        };
        ffi::keep_cuda_linked();
        let Some(queue) = Queue::on(request.device)? else {
            let (outputs, report) = self.on_host.search(request, wider)?;
            return Ok((outputs, NeighborStatus::known(report)));
        };
        if may_wait {
            self.on_gpu.measure(request, wider.clone(), &queue)?;
        }
        let (outputs, flag) = self.on_gpu.search(request, wider, &queue)?;
        Ok((outputs, NeighborStatus::queued(flag, &queue)?))
    }
}
