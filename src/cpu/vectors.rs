//! The deltas and distances of given pairs.

use tch::{Kind, Tensor};

use super::given::{SLOTS_PER_TASK, Slot, Slots, pieces, share_out};
use crate::base::Result;
use crate::geometry::{Real, Vec3, shifted_delta};
use crate::request::{Vectors, host_rows};

pub(crate) fn measure(job: &Vectors, outputs: &mut (Tensor, Tensor)) -> Result<()> {
    // SAFETY: the type is the checked one.
    unsafe {
        match job.list.kind {
            Kind::Double => measure_as::<f64>(job, outputs),
            _ => measure_as::<f32>(job, outputs),
        }
    }
}

/// # Safety
/// `T` is the job's float type, and the outputs were allocated for it.
unsafe fn measure_as<T: Real>(
    job: &Vectors,
    (deltas, distances): &mut (Tensor, Tensor),
) -> Result<()> {
    let (list, slots) = (&job.list, Slots::of(&job.list));
    let doubles = job.cells.as_ref().map(|cells| cells.f_detach()?.f_to_kind(Kind::Double));
    let doubles = doubles.transpose()?;
    // SAFETY: the caller's promise; checking made the inputs contiguous and of these lengths.
    let (positions, cells, shares) = unsafe {
        (
            host_rows::<Vec3<T>>(&job.positions, list.atoms),
            doubles.as_ref().map_or(&[][..], |cells| host_rows::<[Vec3; 3]>(cells, list.cells)),
            pieces::<Vec3<T>>(Some(deltas), list.slots)?.zip(pieces(Some(distances), list.slots)?),
        )
    };
    let unknown = Vec3([T::of(f64::NAN); 3]);
    let delta_of = |Slot { i, j, cell, shift }| {
        let Some(shift) = shift else { return Some(positions[j] - positions[i]) };
        // The row of an open axis may hold anything.
        let cell = cells.get(cell)?;
        let rows = [0, 1, 2].map(|a| if shift.0[a] == 0.0 { Vec3::default() } else { cell[a] });
        Some(shifted_delta(positions[i], positions[j], shift, &rows))
    };
    share_out(shares, |task, (deltas, distances)| {
        for (at, (row, distance)) in deltas.iter_mut().zip(distances.iter_mut()).enumerate() {
            let delta = slots.get(task * SLOTS_PER_TASK + at).and_then(delta_of).unwrap_or(unknown);
            row.write(delta);
            distance.write(delta.dot(delta).sqrt());
        }
    })
}
