//! The outputs' memory as slices, which tasks can share out safely.

use std::mem::{MaybeUninit, take};

use tch::Tensor;

use super::memory::prefer_huge_pages;
use crate::geometry::{Real, Shift, Vec3};
use crate::layout::Outputs;

/// `i32` or `i64`.
pub(super) trait Index: Copy + Send + Sync + From<i32> + Into<i64> {}
impl Index for i32 {}
impl Index for i64 {}

type Column<'a, V> = &'a mut [MaybeUninit<V>];

pub(super) struct Columns<'a, T, I> {
    firsts: Column<'a, I>,
    seconds: Column<'a, I>,
    deltas: Column<'a, Vec3<T>>,
    distances: Column<'a, T>,
    /// Empty unless asked for.
    shifts: Column<'a, Vec3<i32>>,
}

/// # Safety
/// `tensor` is contiguous and on the CPU, has room for `rows` values of `V`, and shares its memory
/// with nothing.
unsafe fn column<V>(tensor: &mut Tensor, rows: usize) -> Column<'_, V> {
    if rows == 0 {
        return &mut [];
    }
    // SAFETY: the caller's promise.
    let column = unsafe { std::slice::from_raw_parts_mut(tensor.data_ptr().cast(), rows) };
    prefer_huge_pages(column);
    column
}

fn take_front<'a, V>(column: &mut Column<'a, V>, count: usize) -> Column<'a, V> {
    let count = count.min(column.len());
    let (front, rest) = take(column).split_at_mut(count);
    *column = rest;
    front
}

impl<'a, T: Real, I: Index> Columns<'a, T, I> {
    /// # Safety
    /// `outputs` are freshly allocated on the CPU, with floats of `T` and indices of `I`.
    pub unsafe fn of(outputs: &'a mut Outputs) -> Self {
        let slots = outputs.slots;
        // SAFETY: the caller's promise, and the shapes that `Outputs::allocate` gives.
        unsafe {
            let (firsts, seconds) = column(&mut outputs.pairs, 2 * slots).split_at_mut(slots);
            Self {
                firsts,
                seconds,
                deltas: column(&mut outputs.deltas, slots),
                distances: column(&mut outputs.distances, slots),
                shifts: outputs.shifts.as_mut().map_or(&mut [], |shifts| column(shifts, slots)),
            }
        }
    }

    pub fn len(&self) -> usize {
        self.distances.len()
    }

    /// Splits off `count` slots, or as many as are left.
    pub fn take_front(&mut self, count: usize) -> Self {
        Self {
            firsts: take_front(&mut self.firsts, count),
            seconds: take_front(&mut self.seconds, count),
            deltas: take_front(&mut self.deltas, count),
            distances: take_front(&mut self.distances, count),
            shifts: take_front(&mut self.shifts, count),
        }
    }

    #[inline(always)]
    pub fn write(
        &mut self,
        slot: usize,
        [i, j]: [u32; 2],
        delta: Vec3<T>,
        length: T,
        shift: Shift,
    ) {
        self.firsts[slot].write(I::from(i as i32));
        self.seconds[slot].write(I::from(j as i32));
        self.deltas[slot].write(delta);
        self.distances[slot].write(length);
        if let Some(row) = self.shifts.get_mut(slot) {
            row.write(if shift == Shift::ZERO { Vec3::default() } else { shift.unpack() });
        }
    }

    /// Fills the slots, from the first, with each pair's atoms, delta and shift.
    #[inline(always)]
    pub fn fill(self, pairs: impl Iterator<Item = ([u32; 2], Vec3<T>, Shift)>) {
        self.shifts.fill(MaybeUninit::new(Vec3::default()));
        let slots = self.firsts.iter_mut().zip(self.seconds).zip(self.deltas.iter_mut());
        let mut written = 0;
        for (((first, second), row), ([i, j], delta, shift)) in slots.zip(pairs) {
            first.write(I::from(i as i32));
            second.write(I::from(j as i32));
            row.write(delta);
            if shift != Shift::ZERO
                && let Some(row) = self.shifts.get_mut(written)
            {
                row.write(shift.unpack());
            }
            written += 1;
        }
        // Roots are slow one at a time, and vectorise in a loop of their own.
        for (distance, delta) in self.distances.iter_mut().zip(&self.deltas[..written]) {
            // SAFETY: the loop above wrote these rows.
            let delta = unsafe { delta.assume_init() };
            distance.write(delta.dot(delta).sqrt());
        }
    }

    /// Fills every slot with the pair of an atom and itself.
    pub fn pad(&mut self, atoms: impl Iterator<Item = u32>, delta: [f64; 3]) {
        let delta = Vec3(delta).map(T::of);
        for (slot, atom) in (0..self.len()).zip(atoms) {
            self.write(slot, [atom; 2], delta, delta.0[0], Shift::ZERO);
        }
    }
}
