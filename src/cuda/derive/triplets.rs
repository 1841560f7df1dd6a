//! Each two slots of a row.

use super::errand::{Verdict, at_size, bytes};
use crate::base::{Error, Result};
use crate::cuda::found::keep_for_graph;
use crate::cuda::stream::Queue;
use crate::ffi::derive as kernels;
use crate::layout::TripletOutputs;
use crate::request::SortedRows;

pub(crate) fn triplets(job: &SortedRows, queue: &Queue) -> Result<(TripletOutputs, Verdict)> {
    keep_for_graph(&job.offsets, queue)?;
    keep_for_graph(&job.list.status, queue)?;
    let (gpu, atoms) = (queue.stream.gpu, job.atoms as i32);
    // SAFETY: a stream proves that the kernels are linked, and this one only does arithmetic.
    let scratch = bytes(unsafe { kernels::tchn_triplet_scratch_bytes(atoms) } as usize, queue)?;
    at_size(job.capacity, &scratch, queue, |slots, status, errand| {
        if slots > gpu.memory / (2 * size_of::<i64>()) {
            return Err(Error::OutOfMemory { detail: format!("{slots} triplets do not fit") });
        }
        let outputs = TripletOutputs::allocate(slots, status)?;
        let arguments = kernels::Triplets {
            offsets: job.offsets.data_ptr().cast(),
            list_status: job.list.status.data_ptr().cast(),
            list_slots: job.list.slots as i64,
            atoms,
            triplets: outputs.slots.data_ptr().cast(),
            slots: slots as i64,
            errand,
        };
        // SAFETY: every tensor has the size and type stated, and the kernels bound the offsets.
        // Torch's allocator reuses none of that memory ahead of this stream.
        gpu.launch(|| unsafe { kernels::tchn_triplets(&arguments) })?;
        Ok(outputs)
    })
}
