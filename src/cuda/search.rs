//! Queues the search on torch's current stream.

use tch::{Kind, Tensor};

use super::job::{Job, address};
use super::pinned::PinnedFlag;
use super::stream::Queue;
use crate::base::limits::MAX_PAIRS;
use crate::base::{Error, Report, Result};
use crate::ffi::kernels::{self, Output, Pass};
use crate::layout::{BinTables, Frame, Outputs};
use crate::request::{Format, Request};
use crate::torch;

/// Never waits. The status's storage has one more word, where the count goes a second time.
pub(crate) fn search_padded(
    request: &Request,
    queue: &Queue,
    size: usize,
) -> Result<(Outputs, PinnedFlag)> {
    let frame = Frame::with_status(
        request,
        |shape| torch::empty(&shape, Kind::Int64, request.device),
        |[words]| torch::empty_with_spare(words, Kind::Int64, request.device),
    )?;
    let outputs = Outputs::allocate(request, size, frame)?;
    let long_chunks = new_long_chunks(request, &outputs)?;
    let job = Job::new(request, queue, MAX_PAIRS)?;
    let output = Output {
        spare_count: outputs.status.data_ptr().cast::<Report>().wrapping_add(1).cast(),
        ..target(request, &outputs, long_chunks.as_ref())
    };
    // SAFETY: `output` describes tensors that were just allocated to these sizes.
    unsafe { job.launch(Pass::Whole, &outputs.status, output) }?;
    Ok((outputs, job.flag))
}

/// Waits for the count, and raises any fault itself.
pub(crate) fn search_exact(request: &Request, queue: &Queue) -> Result<(Outputs, Report)> {
    let room = room(request, queue);
    let (frame, job) = (new_frame(request)?, Job::new(request, queue, room)?);
    let counts = Output { rows: address(frame.rows.as_ref()), ..Output::default() };
    // SAFETY: a count writes only the frame.
    unsafe { job.launch(Pass::Count, &frame.status, counts) }?;
    job.flag.wait()?;
    let fill = || {
        let report = job.flag.read().ok_or(Error::NotReplayed)?;
        let outputs = Outputs::allocate(request, report.outcome_within(room)?, frame)?;
        let long_chunks = new_long_chunks(request, &outputs)?;
        // SAFETY: as in `search_padded`.
        unsafe {
            job.launch(Pass::Fill, &outputs.status, target(request, &outputs, long_chunks.as_ref()))
        }?;
        Ok((outputs, report))
    };
    let filled = fill();
    // SAFETY: the count has ended, and the filling pass does not touch the flag.
    unsafe { job.flag.recycle() };
    filled
}

/// Never waits.
pub(crate) fn describe_bins(request: &Request, queue: &Queue) -> Result<(BinTables, PinnedFlag)> {
    let tables = BinTables::zeroed(request)?;
    let job = Job::new(request, queue, MAX_PAIRS)?;
    let output = Output {
        bins: tables.places.data_ptr().cast(),
        grids: tables.grids.data_ptr().cast(),
        ..Output::default()
    };
    // SAFETY: `zeroed` gives the tables the sizes that the kernel writes.
    unsafe { job.launch(Pass::Whole, &tables.status, output) }?;
    Ok((tables, job.flag))
}

/// Copies a status tensor, which is four contiguous int64 on this GPU, into a flag.
pub(crate) fn publish(status: &Tensor, queue: &Queue) -> Result<PinnedFlag> {
    let flag = PinnedFlag::new(queue.stream.gpu)?;
    // SAFETY: torch frees `status` in stream order, and the flag is not recycled before it is set.
    queue.stream.gpu.launch(|| unsafe {
        kernels::tchn_publish(status.data_ptr().cast(), flag.address(), queue.stream.handle)
    })?;
    flag.record(queue)?;
    Ok(flag)
}

/// The most pairs that could fit.
pub(super) fn room(request: &Request, queue: &Queue) -> usize {
    MAX_PAIRS.min(queue.stream.gpu.memory / request.bytes_per_pair())
}

pub(super) fn new_frame(request: &Request) -> Result<Frame> {
    Frame::new(request, |shape| torch::empty(&shape, Kind::Int64, request.device))
}

pub(super) fn new_long_chunks(request: &Request, outputs: &Outputs) -> Result<Option<Tensor>> {
    // SAFETY: a stream proves that the kernels are linked, and this one only does arithmetic.
    let chunks = unsafe { kernels::tchn_long_chunks(request.rows() as i64, outputs.slots as i64) };
    let scratch = || torch::empty(&[chunks], Kind::Int, request.device);
    (request.format != Format::Unordered).then(scratch).transpose()
}

pub(super) fn target(request: &Request, outputs: &Outputs, long_chunks: Option<&Tensor>) -> Output {
    let pairs = outputs.pairs.data_ptr();
    Output {
        pairs,
        seconds: pairs
            .wrapping_byte_add(outputs.slots * request.options.index_dtype.elt_size_in_bytes()),
        deltas: outputs.deltas.data_ptr(),
        distances: outputs.distances.data_ptr(),
        shifts: address(outputs.shifts.as_ref()),
        rows: address(outputs.offsets.as_ref().or(outputs.counts.as_ref())),
        long_chunks: address(long_chunks),
        slots: outputs.slots as i64,
        width: if request.format == Format::Matrix {
            (outputs.slots / request.atoms) as i32
        } else {
            0
        },
        index64: request.options.index_dtype == Kind::Int64,
        truncate: request.truncate,
        ..Output::default()
    }
}
