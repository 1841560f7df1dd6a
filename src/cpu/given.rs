//! A given list's memory as slices, read with every index checked.

use std::mem::MaybeUninit;

use tch::{Kind, Tensor};

use super::memory::fault_in;
use super::parallel::for_each;
use crate::base::{Report, Result};
use crate::geometry::{Real, Vec3};
use crate::request::{GivenPairs, MeasuredPairs, host_rows};

pub(super) const SLOTS_PER_TASK: usize = 8192;

enum Pairs<'a> {
    Narrow(&'a [i32]),
    Wide(&'a [i64]),
}

enum Shifts<'a> {
    Zero,
    Int32(&'a [Vec3<i32>]),
    Int64(&'a [Vec3<i64>]),
    Float32(&'a [Vec3<f32>]),
    Float64(&'a [Vec3]),
}

/// A slot whose atoms and cell are in range.
pub(super) struct Slot {
    pub i: usize,
    pub j: usize,
    pub cell: usize,
    /// `None` for zero.
    pub shift: Option<Vec3>,
}

pub(super) struct Slots<'a> {
    pairs: Pairs<'a>,
    shifts: Shifts<'a>,
    batch: Option<&'a [i64]>,
    slots: usize,
    atoms: usize,
    cells: usize,
}

impl<'a> Slots<'a> {
    /// For a list on the CPU.
    pub fn of(list: &'a GivenPairs) -> Self {
        let &GivenPairs { slots, atoms, cells, .. } = list;
        // SAFETY: checking made each tensor contiguous, of these lengths and of one of these types.
        unsafe {
            let pairs = match list.pairs.kind() {
                Kind::Int64 => Pairs::Wide(host_rows(&list.pairs, 2 * slots)),
                _ => Pairs::Narrow(host_rows(&list.pairs, 2 * slots)),
            };
            let shifts = list.shifts.as_ref().map_or(Shifts::Zero, |shifts| match shifts.kind() {
                Kind::Int64 => Shifts::Int64(host_rows(shifts, slots)),
                Kind::Float => Shifts::Float32(host_rows(shifts, slots)),
                Kind::Double => Shifts::Float64(host_rows(shifts, slots)),
                _ => Shifts::Int32(host_rows(shifts, slots)),
            });
            let batch = list.batch.as_ref().map(|batch| host_rows(batch, atoms));
            Self { pairs, shifts, batch, slots, atoms, cells }
        }
    }

    /// `None` when an index is out of range.
    #[inline(always)]
    pub fn get(&self, slot: usize) -> Option<Slot> {
        // A negative index becomes a huge one.
        let (i, j) = match self.pairs {
            Pairs::Narrow(pairs) => (pairs[slot] as usize, pairs[self.slots + slot] as usize),
            Pairs::Wide(pairs) => (pairs[slot] as usize, pairs[self.slots + slot] as usize),
        };
        if i.max(j) >= self.atoms {
            return None;
        }
        let cell = match self.batch {
            Some(batch) => Some(batch[i] as usize).filter(|&cell| cell < self.cells)?,
            None => 0,
        };
        let shift = match self.shifts {
            Shifts::Zero => None,
            Shifts::Int32(rows) => nonzero(rows[slot]).map(|row| row.map(f64::from)),
            Shifts::Int64(rows) => nonzero(rows[slot]).map(|row| row.map(|s| s as f64)),
            Shifts::Float32(rows) => nonzero(rows[slot]).map(|row| row.map(f64::from)),
            Shifts::Float64(rows) => nonzero(rows[slot]),
        };
        Some(Slot { i, j, cell, shift })
    }
}

#[inline(always)]
fn nonzero<S: Default + PartialEq>(row: Vec3<S>) -> Option<Vec3<S>> {
    Some(row).filter(|row| *row != Vec3::default())
}

/// A list with its vectors.
pub(super) struct Measured<'a, T> {
    pub slots: Slots<'a>,
    pub deltas: &'a [Vec3<T>],
    pub distances: &'a [T],
    /// The slots before the padding. `None` after a failed search.
    pub count: Option<usize>,
}

impl<'a, T: Real> Measured<'a, T> {
    /// # Safety
    /// The list is on the CPU, and `T` is its float type.
    pub unsafe fn of(at: &'a MeasuredPairs) -> Self {
        let slots = at.list.slots;
        // SAFETY: the caller's promise; checking made each tensor contiguous and of these lengths.
        let (deltas, distances, report) = unsafe {
            let report = at.status.as_ref().map(|status| host_rows::<Report>(status, 1)[0]);
            (host_rows(&at.deltas, slots), host_rows(&at.distances, slots), report)
        };
        let count = report.map_or(Some(slots), |report| {
            (report.fault == 0).then(|| report.count.clamp(0, slots as i64) as usize)
        });
        Self { slots: Slots::of(&at.list), deltas, distances, count }
    }
}

/// A result's memory, in one piece for each task. An absent result has empty pieces.
///
/// # Safety
/// `tensor` is freshly allocated on the CPU, with `slots` values of `V`.
pub(super) unsafe fn pieces<'a, V: 'a>(
    tensor: Option<&'a mut Tensor>,
    slots: usize,
) -> Result<impl ExactSizeIterator<Item = &'a mut [MaybeUninit<V>]>> {
    let memory: &mut [MaybeUninit<V>] =
        tensor.filter(|_| slots > 0).map_or(&mut [][..], |tensor| {
            // SAFETY: the caller's promise.
            unsafe { std::slice::from_raw_parts_mut(tensor.data_ptr().cast(), slots) }
        });
    let start = memory.as_ptr().addr();
    fault_in(std::slice::from_ref(&(start..start + size_of_val(memory))))?;
    let mut chunks = memory.chunks_mut(SLOTS_PER_TASK);
    Ok((0..slots.div_ceil(SLOTS_PER_TASK)).map(move |_| chunks.next().unwrap_or_default()))
}

/// Hands each share, with its number, to one of torch's threads.
pub(super) fn share_out<S: Send>(
    shares: impl ExactSizeIterator<Item = S>,
    work: impl Fn(usize, S) + Sync,
) -> Result<()> {
    for_each(shares.enumerate(), |(task, share)| {
        work(task, share);
        Ok(())
    })
}
