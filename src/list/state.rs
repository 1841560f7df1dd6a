//! What a `NeighborList` remembers between calls, in Rust and in Python alike.

use tch::Device;

use super::capacity::Planner;
use crate::cuda::Gpu;
use crate::dispatch;
use crate::error::{Error, Result};
use crate::kept_bins::KeptBins;
use crate::outputs::Outputs;
use crate::request::Request;
use crate::status::NeighborStatus;

#[derive(Debug, Default)]
pub(crate) struct ListState {
    pub planner: Planner,
    /// Set when there is a skin.
    kept: Option<KeptBins>,
    searches: usize,
}

impl ListState {
    pub fn with_skin(skin: f64) -> Result<Self> {
        Ok(Self { kept: KeptBins::with_skin(skin)?, ..Self::default() })
    }

    pub fn rebuilds(&self) -> Result<usize> {
        self.kept.as_ref().map_or(Ok(self.searches), KeptBins::rebuilds)
    }

    /// Sets the request's capacity, and searches.
    pub fn search(&mut self, request: &mut Request) -> Result<(Outputs, NeighborStatus)> {
        let capturing = match request.device {
            Device::Cuda(index) => Gpu::get(index)?.current_capture()?.is_some(),
            _ => false,
        };
        if !capturing {
            self.planner.collect()?;
        }
        let (outputs, status) = match self.search_as_planned(request) {
            // The plan may be far above the need, after a dense input or a jump in atoms.
            Err(Error::OutOfMemory { .. }) if !capturing && !self.planner.frozen => {
                self.planner.forget();
                self.search_as_planned(request)?
            }
            other => other?,
        };
        self.searches += 1;
        self.planner.record(&status, request.atoms, capturing);
        Ok((outputs, status))
    }

    fn search_as_planned(&mut self, request: &mut Request) -> Result<(Outputs, NeighborStatus)> {
        request.options.capacity = self.planner.plan(request.atoms);
        if request.options.capacity.is_none() {
            let pairs = dispatch::search(request, None)?.0.slots;
            self.planner.learn(pairs, request.atoms);
            request.options.capacity = self.planner.plan(request.atoms);
        }
        dispatch::search(request, self.kept.as_mut())
    }
}
