//! What the derived lists share: their launch, and the wait for an exact size.

use std::ptr::null_mut;

use tch::{Kind, Tensor};

use crate::base::{Error, Report, Result};
use crate::cuda::job::address;
use crate::cuda::pinned::PinnedFlag;
use crate::cuda::stream::Queue;
use crate::ffi::derive::{Errand, PairColumns, Sifted, tchn_sift_scratch_bytes};
use crate::layout::{Outputs, new_status};

/// How a call reports.
pub(crate) enum Verdict {
    Known(Report),
    Queued(PinnedFlag),
}

pub(super) fn bytes(count: usize, queue: &Queue) -> Result<Tensor> {
    let device = tch::Device::Cuda(queue.stream.gpu.index as usize);
    Ok(Tensor::f_empty([count as i64], (Kind::Uint8, device))?)
}

pub(super) fn sift_scratch(slots: usize, queue: &Queue) -> Result<Tensor> {
    // SAFETY: a stream proves that the kernels are linked, and this one only does arithmetic.
    let count = unsafe { tchn_sift_scratch_bytes(slots as i64, queue.stream.gpu.multiprocessors) };
    bytes(count as usize, queue)
}

pub(super) fn errand(
    status: &Tensor,
    flag: &PinnedFlag,
    scratch: &Tensor,
    queue: &Queue,
) -> Result<Errand> {
    Ok(Errand {
        status: status.data_ptr().cast(),
        flag: flag.address(),
        scratch: scratch.data_ptr(),
        stream: queue.stream.handle,
        multiprocessors: queue.stream.gpu.multiprocessors,
        overlap_launches: queue.stream.gpu.overlaps_launches()?,
        sizing: false,
    })
}

pub(super) fn sifted(outputs: &Outputs, origins: Option<&Tensor>) -> Sifted {
    Sifted {
        columns: PairColumns {
            pairs: outputs.pairs.data_ptr(),
            deltas: outputs.deltas.data_ptr(),
            distances: outputs.distances.data_ptr(),
            shifts: address(outputs.shifts.as_ref()),
            offsets: address(outputs.offsets.as_ref()),
            slots: outputs.slots as i64,
        },
        origins: address(origins),
        cutoff: outputs.cutoff,
        atoms: outputs.ends[0] as i32,
        points: outputs.ends[1] as i32,
        index64: outputs.pairs.kind() == Kind::Int64,
        f64: outputs.distances.kind() == Kind::Double,
    }
}

/// `pass` allocates so many slots beside the status, and launches. Without a capacity, a first
/// pass without slots counts, and this waits for it.
pub(super) fn at_size<T>(
    capacity: Option<usize>,
    scratch: &Tensor,
    queue: &Queue,
    pass: impl Fn(usize, Tensor, Errand) -> Result<T>,
) -> Result<(T, Verdict)> {
    if capacity.is_none() && queue.capture.is_some() {
        return Err(Error::SizeUnknownInCapture);
    }
    let (status, flag) = (new_status(scratch.device())?, PinnedFlag::new(queue.stream.gpu)?);
    let first = Errand { sizing: capacity.is_none(), ..errand(&status, &flag, scratch, queue)? };
    let outputs = pass(capacity.unwrap_or(0), status.shallow_clone(), first)?;
    flag.record(queue)?;
    if capacity.is_some() {
        return Ok((outputs, Verdict::Queued(flag)));
    }
    flag.wait()?;
    let report = flag.read().ok_or(Error::NotReplayed)?;
    // SAFETY: the count has ended, and the filling pass has no flag.
    unsafe { flag.recycle() };
    let fill = |slots| pass(slots, status, Errand { flag: null_mut(), sizing: false, ..first });
    Ok((report.outcome().map_or(Ok(outputs), fill)?, Verdict::Known(report)))
}
