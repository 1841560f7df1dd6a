//! Queues what follows from a finished list on torch's current stream. Nothing here waits.

use tch::{Kind, Tensor};

use super::job::address;
use super::stream::Queue;
use crate::base::Result;
use crate::ffi::kernels;
use crate::request::FoundPairs;

/// Rows at least this long each get a bucket of their own, which is faster to search.
const SLOTS_PER_BUCKET: usize = 4;

pub(crate) fn reverse_slots(found: &FoundPairs, queue: &Queue) -> Result<Tensor> {
    let empty = |length: usize, kind| Tensor::f_empty([length as i64], (kind, found.device));
    let buckets = (found.slots / SLOTS_PER_BUCKET).max(2).next_power_of_two();
    let (reverse, scratch) = (empty(found.slots, Kind::Int64)?, empty(buckets + 1, Kind::Int)?);
    let (found, bucket_bits) = (describe(found, queue)?, buckets.ilog2() as i32);
    let (gpu, starts, out) = (queue.stream.gpu, address(Some(&scratch)), address(Some(&reverse)));
    // SAFETY: every tensor has the size and type stated, and the kernels check indices. Torch's
    // allocator does not reuse the scratch ahead of this stream.
    gpu.launch(|| unsafe { kernels::tchn_reverse(&found, starts, bucket_bits, out) })?;
    Ok(reverse)
}

/// `batch` is contiguous int64, beside the pairs.
pub(crate) fn system_offsets(
    found: &FoundPairs,
    batch: Option<&Tensor>,
    systems: usize,
    queue: &Queue,
) -> Result<Tensor> {
    let offsets = Tensor::f_empty([systems as i64 + 1], (Kind::Int64, found.device))?;
    batch.map_or(Ok(()), |batch| keep_for_graph(batch, queue))?;
    let (found, atoms) = (describe(found, queue)?, batch.map_or(0, Tensor::numel) as i64);
    let (batch, out) = (address(batch), address(Some(&offsets)));
    // SAFETY: every tensor has the size and type stated, and the kernel checks indices.
    queue.stream.gpu.launch(|| unsafe {
        kernels::tchn_system_offsets(&found, batch, atoms, systems as i64, out)
    })?;
    Ok(offsets)
}

fn describe(found: &FoundPairs, queue: &Queue) -> Result<kernels::Found> {
    keep_for_graph(&found.pairs, queue)?;
    keep_for_graph(&found.status, queue)?;
    Ok(kernels::Found {
        pairs: found.pairs.data_ptr(),
        status: found.status.data_ptr().cast(),
        stream: queue.stream.handle,
        slots: found.slots as i64,
        index64: found.pairs.kind() == Kind::Int64,
    })
}

/// `CudaGraph` keeps alive what torch's operators have seen, and our kernels go past those.
pub(super) fn keep_for_graph(tensor: &Tensor, queue: &Queue) -> Result<()> {
    if queue.capture.is_some() {
        drop(tensor.f_detach()?);
    }
    Ok(())
}
