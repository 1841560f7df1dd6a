//! The pairs of a list that are within a shorter cutoff.

use std::mem::MaybeUninit;
use std::ops::Range;

use tch::{Device, Kind};

use super::sift::{Sieve, Source};
use crate::base::{FaultKind, Report, Result};
use crate::cpu::columns::{Index, Part};
use crate::cpu::memory;
use crate::geometry::{Real, Vec3};
use crate::layout::{Shorter, new_status};
use crate::request::{Within, host_rows};

pub(crate) fn within(job: &Within) -> Result<(Shorter, Report)> {
    // SAFETY: the types are the checked ones.
    unsafe {
        match (job.kind, job.list.pairs.kind()) {
            (Kind::Double, Kind::Int64) => within_as::<f64, i64>(job),
            (Kind::Double, _) => within_as::<f64, i32>(job),
            (_, Kind::Int64) => within_as::<f32, i64>(job),
            _ => within_as::<f32, i32>(job),
        }
    }
}

/// # Safety
/// The list is on the CPU, with floats of `T` and indices of `I`.
unsafe fn within_as<T: Real, I: Index>(job: &Within) -> Result<(Shorter, Report)> {
    let slots = job.list.slots;
    // SAFETY: the caller's promise; checking made the tensors contiguous and of these lengths.
    let (list, longer, offsets) = unsafe {
        let (firsts, seconds) = host_rows::<I>(&job.list.pairs, 2 * slots).split_at(slots);
        let longer = Longer {
            firsts,
            seconds,
            deltas: host_rows(&job.deltas, slots),
            distances: host_rows(&job.distances, slots),
            shifts: job.shifts.as_ref().map_or(&[], |shifts| host_rows(shifts, slots)),
            cutoff: T::of(job.cutoff),
        };
        let offsets = job.offsets.as_ref().map_or(&[][..], |all| host_rows(all, job.ends[0] + 1));
        (host_rows::<Report>(&job.list.status, 1)[0], longer, offsets)
    };
    let sieve = Sieve::new(&longer, list.sound_slots(slots))?;
    let report = list.derived(sieve.kept(), job.capacity, FaultKind::TooManyPairs);
    let size = job.capacity.unwrap_or(sieve.kept());
    let optional = job.shifts.iter().count() * 12 + usize::from(job.wants_origins) * 8;
    memory::require(size * (2 * size_of::<I>() + 4 * size_of::<T>() + optional))?;
    let mut shorter = Shorter::allocate(job, size, new_status(Device::Cpu)?)?;
    // SAFETY: `allocate` has just made them, of these types, and too few slots are a fault.
    unsafe {
        sieve.fill(&longer, offsets, report, &mut shorter.outputs)?;
        if let Some(origins) = &mut shorter.origins {
            sieve.trace(origins, report.fault == 0, slots)?;
        }
    }
    Ok((shorter, report))
}

struct Longer<'a, T, I> {
    firsts: &'a [I],
    seconds: &'a [I],
    deltas: &'a [Vec3<T>],
    distances: &'a [T],
    /// Empty if there are none.
    shifts: &'a [Vec3<i32>],
    cutoff: T,
}

impl<T: Real, I: Index> Source<T, I> for Longer<'_, T, I> {
    #[inline(always)]
    fn mark(&self, slots: Range<usize>, keeps: &mut [bool]) {
        for (keeps, &distance) in keeps.iter_mut().zip(&self.distances[slots]) {
            *keeps = distance < self.cutoff;
        }
    }

    /// All columns at once, so that the processor has more loads in flight.
    #[inline(always)]
    fn write(&self, first: usize, kept: &[u16], part: Part<T, I>) {
        for (place, &at) in kept.iter().enumerate() {
            let slot = first + usize::from(at);
            part.firsts[place] = MaybeUninit::new(self.firsts[slot]);
            part.seconds[place] = MaybeUninit::new(self.seconds[slot]);
            part.deltas[place] = MaybeUninit::new(self.deltas[slot]);
            part.distances[place] = MaybeUninit::new(self.distances[slot]);
            if let Some(shift) = part.shifts.get_mut(place) {
                shift.write(self.shifts[slot]);
            }
        }
    }
}
