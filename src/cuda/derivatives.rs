//! Queues the vectors of given pairs, and their derivatives, on torch's current stream.

use std::ptr::null_mut;

use tch::{Device, Kind, Tensor};

use super::job::address;
use super::pinned::PinnedFlag;
use super::pullback::pull_back_repeatably;
use super::stream::Queue;
use crate::base::{Report, Result};
use crate::ffi::derivatives::{self as kernels, ShiftType};
use crate::ffi::kernels::tchn_publish;
use crate::request::{GivenPairs, MeasuredPairs, Pullback, TangentResults, Tangents, Vectors};
use crate::torch::is_deterministic;

fn given(list: &GivenPairs) -> kernels::GivenPairs {
    kernels::GivenPairs {
        pairs: list.pairs.data_ptr(),
        shifts: address(list.shifts.as_ref()),
        batch: address(list.batch.as_ref()),
        slots: list.slots as i64,
        atoms: list.atoms as i32,
        cells: list.cells as i32,
        shift_type: match list.shifts.as_ref().map(Tensor::kind) {
            Some(Kind::Int64) => ShiftType::Int64,
            Some(Kind::Float) => ShiftType::Float32,
            Some(Kind::Double) => ShiftType::Float64,
            _ => ShiftType::Int32,
        },
        index64: list.pairs.kind() == Kind::Int64,
        f64: list.kind == Kind::Double,
    }
}

fn measured(at: &MeasuredPairs) -> kernels::MeasuredPairs {
    kernels::MeasuredPairs {
        list: given(&at.list),
        deltas: at.deltas.data_ptr(),
        distances: at.distances.data_ptr(),
        status: address(at.status.as_ref()),
    }
}

/// Fills the outputs, of which there is at least a slot. Several cells on the host are staged in
/// pinned memory, which the returned flag holds until it reports.
pub(crate) fn measure(
    job: &Vectors,
    queue: &Queue,
    (deltas, distances): &(Tensor, Tensor),
) -> Result<Option<PinnedFlag>> {
    let (list, stream) = (&job.list, queue.stream);
    if queue.capture.is_some() {
        // `CudaGraph` keeps alive what torch's operators have seen, and our kernels go past those.
        let optional = [&job.cells, &list.shifts, &list.batch].into_iter().flatten();
        for tensor in optional.chain([&job.positions, &list.pairs]) {
            drop(tensor.f_detach()?);
        }
    }
    let (mut host_cell, mut cells, mut staged) = ([[f64::NAN; 3]; 3], null_mut(), None);
    match &job.cells {
        Some(table) if table.device() != Device::Cpu => cells = table.data_ptr(),
        Some(table) if list.cells == 1 => {
            let table = table.f_detach()?.f_to_kind(Kind::Double)?;
            table.f_copy_data(host_cell.as_flattened_mut(), 9)?;
        }
        Some(table) => {
            let mut flag = PinnedFlag::new(stream.gpu)?;
            let upload = flag.upload(table, queue)?;
            cells = upload.data_ptr();
            staged = Some((flag, upload));
        }
        None => {}
    }
    let arguments = kernels::Vectors {
        list: given(list),
        positions: job.positions.data_ptr(),
        cells,
        host_cell,
        deltas: deltas.data_ptr(),
        distances: distances.data_ptr(),
        stream: stream.handle,
        multiprocessors: stream.gpu.multiprocessors,
        cells_f64: job.cells.as_ref().is_some_and(|table| table.kind() == Kind::Double),
    };
    // SAFETY: checking gave every tensor the size and type stated, and the kernel checks indices.
    stream.gpu.launch(|| unsafe { kernels::tchn_vectors(&arguments) })?;
    let Some((flag, _upload)) = staged else { return Ok(None) };
    let fine = Tensor::f_zeros([Report::WORDS], (Kind::Int64, list.device))?;
    let (report, target) = (fine.data_ptr().cast(), flag.address());
    // SAFETY: torch frees `fine` in stream order, and the flag is not recycled before it is set.
    stream.gpu.launch(|| unsafe { tchn_publish(report, target, stream.handle) })?;
    flag.record(queue).map(|()| Some(flag))
}

/// The gradients of the positions and of the cells.
pub(crate) fn pull_back(job: &Pullback, &Queue { stream, .. }: &Queue) -> Result<(Tensor, Tensor)> {
    let list = &job.at.list;
    if is_deterministic() && list.slots > 0 && list.atoms > 0 {
        return pull_back_repeatably(job);
    }
    let (positions, cells) = (list.empty(&[list.atoms, 3])?, list.empty(&[list.cells, 3, 3])?);
    if list.atoms + list.cells == 0 {
        return Ok((positions, cells));
    }
    let mut arguments = kernels::Pullback {
        at: measured(&job.at),
        grad_deltas: address(job.grad_deltas.as_ref()),
        grad_distances: address(job.grad_distances.as_ref()),
        grad_positions: positions.data_ptr(),
        grad_cells: cells.data_ptr(),
        scratch: null_mut(),
        stream: stream.handle,
        multiprocessors: stream.gpu.multiprocessors,
        overlap_launches: stream.gpu.overlaps_launches()?,
    };
    // SAFETY: a stream proves that the kernels are linked, and this one only does arithmetic.
    let bytes = unsafe { kernels::tchn_pullback_scratch_bytes(&arguments) };
    let scratch = Tensor::f_empty([bytes], (Kind::Uint8, list.device))?;
    arguments.scratch = scratch.data_ptr();
    // SAFETY: as in `measure`, and the scratch is as large as the kernel asked.
    stream.gpu.launch(|| unsafe { kernels::tchn_pullback(&arguments) })?;
    Ok((positions, cells))
}

/// Fills the results, of which there is at least a slot.
pub(crate) fn push_forward(
    job: &Tangents,
    &Queue { stream, .. }: &Queue,
    results: &TangentResults,
) -> Result<()> {
    let [moved, stretched, to_deltas, to_distances] =
        results.each_ref().map(|result| address(result.as_ref()));
    let arguments = kernels::Tangents {
        at: measured(&job.at),
        tangent_positions: address(job.positions.as_ref()),
        tangent_cells: address(job.cells.as_ref()),
        grad_distances: address(job.grad_distances.as_ref()),
        moved,
        stretched,
        to_deltas,
        to_distances,
        stream: stream.handle,
        multiprocessors: stream.gpu.multiprocessors,
    };
    // SAFETY: as in `measure`.
    stream.gpu.launch(|| unsafe { kernels::tchn_tangents(&arguments) })
}
