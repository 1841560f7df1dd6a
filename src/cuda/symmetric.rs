//! A symmetric list of nearest neighbours: a search of its own, whose lonely pairs are then sorted
//! by the rows that they change, and merged in or left out.

use tch::{Kind, Tensor};

use super::job::{Job, address};
use super::pinned::PinnedFlag;
use super::search::{new_frame, new_long_chunks, room, search_exact, target};
use super::stream::Queue;
use crate::base::limits::MAX_PAIRS;
use crate::base::{Error, Report, Result};
use crate::ffi::kernels::{self, Flag, Input, Output, Pass, Search, Symmetry};
use crate::layout::Outputs;
use crate::request::{Request, Symmetrize};

/// Never waits.
pub(crate) fn symmetric_padded(
    request: &Request,
    queue: &Queue,
    size: usize,
) -> Result<(Outputs, PinnedFlag)> {
    let first = request.before_symmetry();
    let nearest = Outputs::allocate(&first, first.size.unwrap_or(0), new_frame(&first)?)?;
    let (long_chunks, job) =
        (new_long_chunks(&first, &nearest)?, Job::new(&first, queue, MAX_PAIRS)?);
    // The host must not take the first search's outcome for the call's.
    let unseen = Tensor::f_zeros([size_of::<Flag>() as i64], (Kind::Uint8, request.device))?;
    let output = target(&first, &nearest, long_chunks.as_ref());
    let search = Search {
        flag: address(Some(&unseen)),
        ..job.search(Pass::Whole, &nearest.status, output)?
    };
    // SAFETY: `target` describes tensors that were just allocated to these sizes.
    queue.stream.gpu.launch(|| unsafe { kernels::tchn_search(&search) })?;

    let outputs = Outputs::allocate(request, size, new_frame(request)?)?;
    let merge = Merge::new(request, queue, &job, (&first, &nearest))?;
    // SAFETY: as above.
    unsafe { merge.launch(Pass::Whole, &outputs.status, target(request, &outputs, None)) }?;
    Ok((outputs, job.flag))
}

/// Waits for both counts, and raises any fault itself.
pub(crate) fn symmetric_exact(request: &Request, queue: &Queue) -> Result<(Outputs, Report)> {
    let (first, room) = (request.before_symmetry(), room(request, queue));
    let (nearest, frame) = (search_exact(&first, queue)?.0, new_frame(request)?);
    let job = Job::new(&first, queue, room)?;
    let merge = Merge::new(request, queue, &job, (&first, &nearest))?;
    // SAFETY: a count writes only the status.
    unsafe { merge.launch(Pass::Count, &frame.status, Output::default()) }?;
    job.flag.wait()?;
    let fill = || {
        let report = job.flag.read().ok_or(Error::NotReplayed)?;
        let outputs = Outputs::allocate(request, report.outcome_within(room)?, frame)?;
        // SAFETY: `target` describes tensors that were just allocated to these sizes.
        unsafe { merge.launch(Pass::Fill, &outputs.status, target(request, &outputs, None)) }?;
        Ok((outputs, report))
    };
    let filled = fill();
    // SAFETY: the count has ended, and the filling pass does not touch the flag.
    unsafe { job.flag.recycle() };
    filled
}

struct Merge<'a> {
    request: &'a Request,
    queue: &'a Queue,
    job: &'a Job<'a>,
    nearest: Output,
    nearest_status: &'a Tensor,
    scratch: Tensor,
    changed_rows: Tensor,
    order: Option<Tensor>,
}

impl<'a> Merge<'a> {
    /// Finds the lonely pairs of the first search's list, and sorts them.
    fn new(
        request: &'a Request,
        queue: &'a Queue,
        job: &'a Job,
        (first, nearest): (&Request, &'a Outputs),
    ) -> Result<Self> {
        // SAFETY: a stream proves that the kernels are linked, and this one only does arithmetic.
        let bytes = unsafe { kernels::tchn_symmetry_bytes(request.atoms as i64) };
        let merge = Self {
            request,
            queue,
            job,
            nearest: target(first, nearest, None),
            nearest_status: &nearest.status,
            scratch: Tensor::f_empty([bytes], (Kind::Uint8, request.device))?,
            changed_rows: Tensor::f_empty([nearest.slots as i64], (Kind::Int, request.device))?,
            order: None,
        };
        let marking = merge.describe(Pass::Count, &nearest.status, Output::default())?;
        // SAFETY: it writes only the two tensors that were just allocated to their sizes.
        queue.stream.gpu.launch(|| unsafe { kernels::tchn_mark_lonely(&marking) })?;
        let (changed_rows, order) = merge.changed_rows.f_sort_stable(true, 0, false)?;
        Ok(Self { changed_rows, order: Some(order), ..merge })
    }

    /// # Safety
    /// As for [`Job::launch`].
    unsafe fn launch(&self, pass: Pass, status: &Tensor, output: Output) -> Result<()> {
        let merging = self.describe(pass, status, output)?;
        // SAFETY: the caller's promise. Torch reuses no memory ahead of this stream.
        self.queue.stream.gpu.launch(|| unsafe { kernels::tchn_merge_lonely(&merging) })?;
        if pass == Pass::Fill { Ok(()) } else { self.job.flag.record(self.queue) }
    }

    fn describe(&self, pass: Pass, status: &Tensor, output: Output) -> Result<Symmetry> {
        let search = self.job.search(pass, status, output)?;
        let input = Input { format: self.request.format, ..search.input };
        Ok(Symmetry {
            search: Search { input, scratch: address(Some(&self.scratch)), ..search },
            nearest: self.nearest,
            nearest_status: address(Some(self.nearest_status)),
            changed_rows: address(Some(&self.changed_rows)),
            order: address(self.order.as_ref()),
            adds: self.request.options.symmetrize == Some(Symmetrize::Union),
        })
    }
}
