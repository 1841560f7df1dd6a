//! The first backward, fused. One thread adds in slot order, so it is repeatable.

use tch::{Kind, Tensor};

use super::columns::Index;
use super::memory::filled;
use crate::base::{Report, Result};
use crate::geometry::{Real, Vec3};
use crate::request::{CheckedPullback, host_rows};

/// The gradients of the positions and of the cells.
pub(crate) fn pull_back(checked: &CheckedPullback) -> Result<(Tensor, Tensor)> {
    let (atoms, cells) = (checked.job.atoms as usize, checked.job.cells as usize);
    let mut sums = filled(Vec3::default(), atoms + 3 * cells)?;
    let (positions, cell_rows) = sums.split_at_mut(atoms);
    // SAFETY: the types are the checked ones.
    let added = unsafe {
        match (checked.kind, checked.index_kind) {
            (Kind::Double, Kind::Int64) => add_pairs::<f64, i64>(checked, positions, cell_rows),
            (Kind::Double, _) => add_pairs::<f64, i32>(checked, positions, cell_rows),
            (_, Kind::Int64) => add_pairs::<f32, i64>(checked, positions, cell_rows),
            _ => add_pairs::<f32, i32>(checked, positions, cell_rows),
        }
    };
    if added.is_none() {
        sums.fill(Vec3([f64::NAN; 3]));
    }
    let tensor = |rows: &[Vec3], shape: &[i64]| -> Result<Tensor> {
        let flat = Tensor::f_from_slice(Vec3::flatten(rows))?;
        Ok(flat.f_view(shape)?.f_to_dtype(checked.kind, false, true)?)
    };
    let (positions, cell_rows) = sums.split_at(atoms);
    Ok((tensor(positions, &[atoms as i64, 3])?, tensor(cell_rows, &[cells as i64, 3, 3])?))
}

/// `None` for a failed search, or for indices out of range.
///
/// # Safety
/// `T` and `I` are the job's float and index types.
unsafe fn add_pairs<T: Real, I: Index>(
    &CheckedPullback { ref job, slots, .. }: &CheckedPullback,
    positions: &mut [Vec3],
    cell_rows: &mut [Vec3],
) -> Option<()> {
    // SAFETY: checking made each tensor contiguous, with these types and lengths.
    let (report, pairs, deltas, distances, grad_deltas, grad_distances, shifts, batch) = unsafe {
        (
            host_rows::<Report>(&job.status, 1)[0],
            host_rows::<I>(&job.pairs, 2 * slots),
            host_rows::<Vec3<T>>(&job.deltas, slots),
            host_rows::<T>(&job.distances, slots),
            job.grad_deltas.as_ref().map(|tensor| host_rows::<Vec3<T>>(tensor, slots)),
            job.grad_distances.as_ref().map(|tensor| host_rows::<T>(tensor, slots)),
            job.shifts.as_ref().map(|tensor| host_rows::<Vec3<i32>>(tensor, slots)),
            job.batch.as_ref().map(|tensor| host_rows::<i64>(tensor, positions.len())),
        )
    };
    if report.fault != 0 {
        return None;
    }
    for slot in 0..report.count.clamp(0, slots as i64) as usize {
        let mut gradient = grad_deltas.map_or(Vec3::default(), |rows| rows[slot].map(T::into));
        if let Some(outer) = grad_distances.filter(|_| distances[slot] != T::default()) {
            let per_length = outer[slot].into() / distances[slot].into();
            gradient = gradient + deltas[slot].map(T::into) * per_length;
        }
        let [i, j] = [slot, slots + slot].map(|at| pairs[at].into() as usize);
        if i.max(j) >= positions.len() {
            return None;
        }
        if i != j {
            positions[i] = positions[i] - gradient;
            positions[j] = positions[j] + gradient;
        }
        if let Some(shifts) = shifts.filter(|_| !cell_rows.is_empty()) {
            let cell = cell_rows.chunks_exact_mut(3).nth(batch.map_or(0, |b| b[i] as usize))?;
            for (row, times) in cell.iter_mut().zip(shifts[slot].0).filter(|&(_, s)| s != 0) {
                *row = *row + gradient * f64::from(times);
            }
        }
    }
    Some(())
}
