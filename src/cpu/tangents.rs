//! The forward derivative and the second backward, fused.

use std::mem::MaybeUninit;

use tch::Kind;

use super::given::{Measured, SLOTS_PER_TASK, Slot, pieces, share_out};
use crate::base::Result;
use crate::geometry::{Real, Vec3};
use crate::request::{TangentResults, Tangents, host_rows};

pub(crate) fn push_forward(job: &Tangents, results: &mut TangentResults) -> Result<()> {
    // SAFETY: the type is the checked one.
    unsafe {
        match job.at.list.kind {
            Kind::Double => push_forward_as::<f64>(job, results),
            _ => push_forward_as::<f32>(job, results),
        }
    }
}

/// # Safety
/// `T` is the job's float type, and the results were allocated for it.
unsafe fn push_forward_as<T: Real>(job: &Tangents, results: &mut TangentResults) -> Result<()> {
    let list = &job.at.list;
    let [moved, stretched, to_deltas, to_distances] = results.each_mut().map(Option::as_mut);
    // SAFETY: the caller's promise; checking made the inputs contiguous and of these lengths.
    let (at, positions, cells, outer, first, second) = unsafe {
        (
            Measured::<T>::of(&job.at),
            job.positions.as_ref().map(|rows| host_rows::<Vec3<T>>(rows, list.atoms)),
            job.cells.as_ref().map(|cells| host_rows::<[Vec3<T>; 3]>(cells, list.cells)),
            job.grad_distances.as_ref().map(|outer| host_rows::<T>(outer, list.slots)),
            pieces(moved, list.slots)?.zip(pieces(stretched, list.slots)?),
            pieces(to_deltas, list.slots)?.zip(pieces(to_distances, list.slots)?),
        )
    };
    let zero = T::default();
    // What is moved and stretched, and the weight of the other two results.
    let motion = |slot: usize| {
        let distance = at.distances[slot];
        let is_known = at.count.is_some() && !distance.into().is_nan();
        let Slot { i, j, cell, shift } = at.slots.get(slot).filter(|_| is_known)?;
        if i == j && shift.is_none() {
            return Some((Vec3::default(), zero, zero));
        }
        let mut moved = positions.map_or(Vec3::default(), |rows| rows[j] - rows[i]);
        if let Some((Vec3([x, y, z]), cells)) = shift.map(|shift| shift.map(T::of)).zip(cells) {
            let [a, b, c] = cells[cell];
            moved = moved + (a * x + b * y + c * z);
        }
        let inverse = if distance == zero { zero } else { T::of(1.0) / distance };
        let weight = outer.map_or(zero, |outer| outer[slot] * inverse);
        Some((moved, moved.dot(at.deltas[slot]) * inverse, weight))
    };
    let nan = T::of(f64::NAN);
    share_out(first.zip(second), |task, (first, second)| {
        let slots = task * SLOTS_PER_TASK..at.distances.len();
        for (at, slot) in slots.take(SLOTS_PER_TASK).enumerate() {
            let (moved, stretched, weight) = motion(slot).unwrap_or((Vec3([nan; 3]), nan, nan));
            put(first.0, at, moved);
            put(first.1, at, stretched);
            put(second.0, at, moved * weight);
            put(second.1, at, (zero - stretched) * weight);
        }
    })
}

/// A result that is not wanted has no room.
#[inline(always)]
fn put<V>(piece: &mut [MaybeUninit<V>], at: usize, value: V) {
    if let Some(place) = piece.get_mut(at) {
        place.write(value);
    }
}
