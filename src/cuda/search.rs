//! Queues the search on torch's current stream. The GPU must have been entered.

use tch::{Kind, Tensor};

use super::job::{Job, address};
use super::pinned::PinnedFlag;
use super::stream::Stream;
use crate::error::{Error, Result};
use crate::ffi::kernels::{self, Output, Pass};
use crate::kept_bins::KeptBins;
use crate::limits::MAX_PAIRS;
use crate::outputs::{BinTables, Frame, Outputs};
use crate::report::Report;
use crate::request::{Form, Request};

/// An atom and a shift, while a row waits to be sorted.
const ROW_SCRATCH_PER_SLOT: usize = 12;

/// Never waits.
pub(crate) fn search_padded(
    request: &Request,
    stream: Stream,
    capacity: usize,
    capturing: bool,
    kept: Option<&mut KeptBins>,
) -> Result<(Outputs, PinnedFlag)> {
    let outputs = Outputs::allocate(request, capacity, new_frame(request)?)?;
    let row_scratch = new_row_scratch(request, &outputs)?;
    let job = Job::new(request, stream, capturing, MAX_PAIRS, kept)?;
    // SAFETY: `target` describes tensors that were just allocated to these sizes.
    unsafe {
        job.launch(Pass::Whole, &outputs.status, target(request, &outputs, row_scratch.as_ref()))
    }?;
    Ok((outputs, job.flag))
}

/// Waits for the count, and raises any fault itself.
pub(crate) fn search_exact(request: &Request, stream: Stream) -> Result<(Outputs, Report)> {
    let room = MAX_PAIRS.min(stream.gpu.memory / request.bytes_per_pair());
    let (frame, job) = (new_frame(request)?, Job::new(request, stream, false, room, None)?);
    let counts = Output { rows: address(frame.rows.as_ref()), ..Output::default() };
    // SAFETY: a count writes only the frame.
    unsafe { job.launch(Pass::Count, &frame.status, counts) }?;
    job.flag.wait()?;
    let fill = || {
        let report = job.flag.read().ok_or(Error::NotReplayed)?;
        let outputs = Outputs::allocate(request, report.outcome_within(room)?, frame)?;
        let row_scratch = new_row_scratch(request, &outputs)?;
        // SAFETY: as in `search_padded`.
        unsafe {
            job.launch(Pass::Fill, &outputs.status, target(request, &outputs, row_scratch.as_ref()))
        }?;
        Ok((outputs, report))
    };
    let filled = fill();
    // SAFETY: the count has ended, and the filling pass does not touch the flag.
    unsafe { job.flag.recycle() };
    filled
}

/// Never waits.
pub(crate) fn describe_bins(
    request: &Request,
    stream: Stream,
    capturing: bool,
) -> Result<(BinTables, PinnedFlag)> {
    let tables = BinTables::zeroed(request)?;
    let job = Job::new(request, stream, capturing, MAX_PAIRS, None)?;
    let output = Output {
        bins: tables.places.data_ptr(),
        grids: tables.grids.data_ptr(),
        ..Output::default()
    };
    // SAFETY: `zeroed` gives the tables the sizes that the kernel writes.
    unsafe { job.launch(Pass::Whole, &tables.status, output) }?;
    Ok((tables, job.flag))
}

/// Copies a status tensor, which is four contiguous int64 on this GPU, into a flag.
pub(crate) fn publish(status: &Tensor, stream: Stream, capturing: bool) -> Result<PinnedFlag> {
    let flag = PinnedFlag::new(stream.gpu)?;
    // SAFETY: torch frees `status` in stream order, and the flag is not recycled before it is set.
    let code =
        unsafe { kernels::tchn_publish(status.data_ptr().cast(), flag.flag(), stream.handle) };
    stream.gpu.launched(code)?;
    flag.record(stream, capturing)?;
    Ok(flag)
}

fn new_frame(request: &Request) -> Result<Frame> {
    Frame::new(request, |shape| Tensor::f_empty(shape, (Kind::Int64, request.device)))
}

fn new_row_scratch(request: &Request, outputs: &Outputs) -> Result<Option<Tensor>> {
    let bytes = (outputs.slots * ROW_SCRATCH_PER_SLOT) as i64;
    let scratch = || Tensor::f_empty([bytes], (Kind::Uint8, request.device));
    Ok((request.form != Form::Unordered).then(scratch).transpose()?)
}

fn target(request: &Request, outputs: &Outputs, row_scratch: Option<&Tensor>) -> Output {
    Output {
        pairs: outputs.pairs.data_ptr(),
        deltas: outputs.deltas.data_ptr(),
        distances: outputs.distances.data_ptr(),
        shifts: address(outputs.shifts.as_ref()),
        rows: address(outputs.offsets.as_ref()),
        row_scratch: address(row_scratch),
        slots: outputs.slots as i64,
        width: if request.form == Form::Matrix {
            (outputs.slots / request.atoms) as i32
        } else {
            0
        },
        index64: request.options.index_dtype == Kind::Int64,
        truncate: request.options.nnpops,
        ..Output::default()
    }
}
