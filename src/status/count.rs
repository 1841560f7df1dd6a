//! A count that is the caller's own, without the launch that a copy would cost.

use std::sync::atomic::Ordering::Relaxed;

use tch::Tensor;

use super::handle::NeighborStatus;
use crate::base::{Report, Result};
use crate::cuda::Queue;
use crate::torch::element_of_storage;

/// A replay would write the word again, so a graph has no use for it.
fn stream_outside_capture(queue: &Queue) -> Option<usize> {
    queue.capture.is_none().then(|| queue.stream.handle.addr())
}

impl NeighborStatus {
    /// Says that the search on `queue` writes its count a second time.
    pub(crate) fn with_spare_count(self, queue: &Queue) -> Self {
        if let Some(stream) = stream_outside_capture(queue) {
            let _ = self.state.spare_count_on.set(stream);
        }
        self
    }

    /// That second count, for the first to ask on the search's stream, while `status` is unwritten.
    pub(crate) fn take_spare_count(status: &Tensor) -> Result<Option<Tensor>> {
        let Some(Self { state, .. }) = Self::bound_to(status)? else { return Ok(None) };
        let Some(&stream) = state.spare_count_on.get() else { return Ok(None) };
        let is_free = state.tensor.get().is_some_and(|own| own.is_unwritten(status))
            && Queue::on(status.device())?.as_ref().and_then(stream_outside_capture)
                == Some(stream)
            && !state.spare_count_is_taken.swap(true, Relaxed);
        is_free.then(|| element_of_storage(status, Report::WORDS)).transpose()
    }
}
