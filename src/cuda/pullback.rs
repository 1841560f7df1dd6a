//! Queues the first backward on torch's current stream.

use tch::{Kind, Tensor};

use super::job::address;
use super::stream::Queue;
use crate::base::{Report, Result};
use crate::ffi::kernels;
use crate::request::CheckedPullback;
use crate::torch::is_deterministic;

/// The gradients of the positions and of the cells.
pub(crate) fn pull_back(
    checked: &CheckedPullback,
    &Queue { stream, .. }: &Queue,
) -> Result<(Tensor, Tensor)> {
    if is_deterministic() && checked.slots > 0 {
        return pull_back_repeatably(checked);
    }
    let (job, form) = (&checked.job, (checked.kind, checked.device));
    let positions = Tensor::f_zeros([job.atoms, 4], form)?;
    let cells = Tensor::f_zeros([job.cells, 3, 3], form)?;
    let arguments = kernels::Pullback {
        grad_deltas: address(job.grad_deltas.as_ref()),
        grad_distances: address(job.grad_distances.as_ref()),
        pairs: job.pairs.data_ptr(),
        deltas: job.deltas.data_ptr(),
        distances: job.distances.data_ptr(),
        shifts: address(job.shifts.as_ref()),
        batch: address(job.batch.as_ref()),
        status: job.status.data_ptr().cast(),
        grad_positions: positions.data_ptr(),
        grad_cells: cells.data_ptr(),
        stream: stream.handle,
        slots: checked.slots as i64,
        atoms: job.atoms as i32,
        cells: job.cells as i32,
        multiprocessors: stream.gpu.multiprocessors,
        f64: checked.kind == Kind::Double,
        index64: checked.index_kind == Kind::Int64,
    };
    // SAFETY: checking gave every tensor the size and type stated, and the kernel checks indices.
    stream.gpu.launch(|| unsafe { kernels::tchn_pullback(&arguments) })?;
    Ok((positions.f_narrow_copy(1, 0, 3)?, cells))
}

/// The kernel's atomics add in any order. Under the deterministic switch, `index_add` sorts first.
fn pull_back_repeatably(checked: &CheckedPullback) -> Result<(Tensor, Tensor)> {
    let (job, form) = (&checked.job, (checked.kind, checked.device));
    let mut gradient =
        job.grad_deltas.as_ref().map_or_else(|| job.deltas.f_zeros_like(), Tensor::f_detach)?;
    if let Some(outer) = &job.grad_distances {
        let per_length = outer.f_div(&job.distances)?.f_masked_fill(&job.distances.f_eq(0)?, 0)?;
        gradient = gradient.f_add(&job.deltas.f_mul(&per_length.f_unsqueeze(1)?)?)?;
    }
    let slots = Tensor::f_arange(checked.slots as i64, (Kind::Int64, checked.device))?;
    let past_count = slots.f_ge_tensor(&job.status.f_select(0, Report::COUNT_WORD)?)?;
    let pairs = job.pairs.f_to_kind(Kind::Int64)?.f_clamp(0, job.atoms - 1)?;
    let (i, j) = (pairs.f_select(0, 0)?, pairs.f_select(0, 1)?);
    let unless = |skipped: &Tensor| {
        gradient.f_masked_fill(&skipped.f_logical_or(&past_count)?.f_unsqueeze(1)?, 0)
    };

    let moving = unless(&i.f_eq_tensor(&j)?)?;
    let positions = Tensor::f_zeros([job.atoms, 3], form)?.f_index_add(0, &j, &moving)?;
    let positions = positions.f_index_add(0, &i, &moving.f_neg()?)?;
    let mut cells = Tensor::f_zeros([job.cells, 3, 3], form)?;
    if let Some(shifts) = job.shifts.as_ref().filter(|_| job.cells > 0) {
        let shifted = unless(&shifts.f_eq(0)?.f_all_dim(1, false)?)?;
        let terms = shifts.f_unsqueeze(2)?.f_mul(&shifted.f_unsqueeze(1)?)?;
        cells = match &job.batch {
            Some(batch) => cells.f_index_add(
                0,
                &batch.f_index_select(0, &i)?.f_clamp(0, job.cells - 1)?,
                &terms,
            )?,
            None => cells.f_add(&terms.f_sum_dim_intlist(0, true, None)?)?,
        };
    }
    let failed = job.status.f_select(0, 0)?.f_ne(0)?;
    Ok((positions.f_masked_fill(&failed, f64::NAN)?, cells.f_masked_fill(&failed, f64::NAN)?))
}
