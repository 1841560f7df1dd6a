//! The pairs of a list that are within a shorter cutoff.

use super::errand::{Verdict, at_size, sift_scratch, sifted};
use crate::base::Result;
use crate::cuda::found::keep_for_graph;
use crate::cuda::job::address;
use crate::cuda::stream::Queue;
use crate::ffi::derive::{self as kernels, PairColumns};
use crate::layout::Shorter;
use crate::request::Within;

pub(crate) fn within(job: &Within, queue: &Queue) -> Result<(Shorter, Verdict)> {
    let required = [&job.list.pairs, &job.list.status, &job.deltas, &job.distances];
    for tensor in required.into_iter().chain(&job.shifts).chain(&job.offsets) {
        keep_for_graph(tensor, queue)?;
    }
    let list = PairColumns {
        pairs: job.list.pairs.data_ptr(),
        deltas: job.deltas.data_ptr(),
        distances: job.distances.data_ptr(),
        shifts: address(job.shifts.as_ref()),
        offsets: address(job.offsets.as_ref()),
        slots: job.list.slots as i64,
    };
    let scratch = sift_scratch(job.list.slots, queue)?;
    at_size(job.capacity, &scratch, queue, |slots, status, errand| {
        let shorter = Shorter::allocate(job, slots, status)?;
        let arguments = kernels::Within {
            list,
            list_status: job.list.status.data_ptr().cast(),
            sifted: sifted(&shorter.outputs, shorter.origins.as_ref()),
            errand,
        };
        // SAFETY: every tensor has the size and type stated, and the kernels check what they index
        // with. Torch's allocator reuses none of that memory ahead of this stream.
        queue.stream.gpu.launch(|| unsafe { kernels::tchn_within(&arguments) })?;
        Ok(shorter)
    })
}
