//! The first backward, fused.
//!
//! The slots are cut into stretches, each with sums of its own, which are then added in order. The
//! cuts follow from the list alone, so the bits do not depend on the threads.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tch::{Kind, Tensor};

use super::given::{Measured, SLOTS_PER_TASK, Slot, pieces, share_out};
use super::memory::filled;
use crate::base::Result;
use crate::geometry::{Real, Vec3};
use crate::request::{Pullback, host_rows};

const MAX_STRETCHES: usize = 16;
/// A stretch has this many slots for each of its sums, so that zeroing and adding those is cheap.
const SLOTS_PER_SUM: usize = 8;

/// The gradients of the positions and of the cells.
pub(crate) fn pull_back(job: &Pullback) -> Result<(Tensor, Tensor)> {
    // SAFETY: the type is the checked one.
    unsafe {
        match job.at.list.kind {
            Kind::Double => pull_back_as::<f64>(job),
            _ => pull_back_as::<f32>(job),
        }
    }
}

struct Gradients<'a, T> {
    at: Measured<'a, T>,
    of_deltas: Option<&'a [Vec3<T>]>,
    of_distances: Option<&'a [T]>,
}

/// # Safety
/// `T` is the job's float type.
unsafe fn pull_back_as<T: Real>(job: &Pullback) -> Result<(Tensor, Tensor)> {
    let list = &job.at.list;
    // SAFETY: the caller's promise; checking made each tensor contiguous and of this length.
    let gradients = unsafe {
        Gradients::<T> {
            at: Measured::of(&job.at),
            of_deltas: job.grad_deltas.as_ref().map(|rows| host_rows(rows, list.slots)),
            of_distances: job.grad_distances.as_ref().map(|rows| host_rows(rows, list.slots)),
        }
    };
    // Each stretch has a row for every atom, and then three for every cell.
    let (atoms, rows) = (list.atoms, (list.atoms + 3 * list.cells).max(1));
    let count = gradients.at.count.unwrap_or(0);
    let stretches = (count / (rows * SLOTS_PER_SUM).max(SLOTS_PER_TASK)).clamp(1, MAX_STRETCHES);
    let mut sums = filled(Vec3::default(), stretches * rows)?;
    let failed = AtomicBool::new(gradients.at.count.is_none());
    share_out(sums.chunks_mut(rows), |stretch, sums| {
        let slots = count * stretch / stretches..count * (stretch + 1) / stretches;
        let (positions, cell_rows) = sums.split_at_mut(atoms);
        failed.fetch_or(gradients.add(slots, positions, cell_rows).is_none(), Relaxed);
    })?;

    let start = Vec3([if failed.into_inner() { f64::NAN } else { 0.0 }; 3]);
    let total = |row| sums[row..].iter().step_by(rows).fold(start, |total, &sum| total + sum);
    let (mut positions, mut cells) = (list.empty(&[atoms, 3])?, list.empty(&[list.cells, 3, 3])?);
    for (tensor, first, length) in [(&mut positions, 0, atoms), (&mut cells, atoms, 3 * list.cells)]
    {
        // SAFETY: the tensor was just allocated, with that many rows of `T`.
        share_out(unsafe { pieces::<Vec3<T>>(Some(tensor), length) }?, |task, piece| {
            for (row, place) in (first + task * SLOTS_PER_TASK..).zip(piece.iter_mut()) {
                place.write(total(row).map(T::of));
            }
        })?;
    }
    Ok((positions, cells))
}

impl<T: Real> Gradients<'_, T> {
    #[inline(always)]
    fn of_slot(&self, slot: usize) -> Vec3 {
        let distance: f64 = self.at.distances[slot].into();
        let direct = self.of_deltas.map_or(Vec3::default(), |rows| rows[slot].map(T::into));
        match self.of_distances {
            _ if distance.is_nan() => Vec3([f64::NAN; 3]),
            Some(outer) if distance != 0.0 => {
                direct + self.at.deltas[slot].map(T::into) * (outer[slot].into() / distance)
            }
            _ => direct,
        }
    }

    /// `None` when an index is out of range.
    fn add(
        &self,
        slots: Range<usize>,
        positions: &mut [Vec3],
        cell_rows: &mut [Vec3],
    ) -> Option<()> {
        for slot in slots {
            let Slot { i, j, cell, shift } = self.at.slots.get(slot)?;
            let gradient = self.of_slot(slot);
            if i != j {
                positions[i] = positions[i] - gradient;
                positions[j] = positions[j] + gradient;
            }
            if let Some(shift) = shift {
                for (row, times) in cell_rows[3 * cell..].iter_mut().zip(shift.0) {
                    *row = *row + gradient * times;
                }
            }
        }
        Some(())
    }
}
