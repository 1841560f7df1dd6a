//! The outputs' memory, of which each task writes its own parts.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;

use tch::Tensor;

use super::memory::{fault_in, prefetch};
use super::parallel::{for_each, ranges};
use crate::base::Result;
use crate::geometry::{Real, Vec3};
use crate::layout::Outputs;

/// `i32` or `i64`.
pub(super) trait Index: Copy + Send + Sync + From<i32> + Into<i64> {}
impl Index for i32 {}
impl Index for i64 {}

pub(super) struct Columns<'a, T, I> {
    slots: usize,
    /// Both rows.
    pairs: *mut I,
    deltas: *mut Vec3<T>,
    distances: *mut T,
    shifts: Option<*mut Vec3<i32>>,
    outputs: PhantomData<&'a mut [T]>,
}

// SAFETY: a shared `Columns` reaches its memory only through `part`, whose callers keep apart.
unsafe impl<T: Send, I: Send> Sync for Columns<'_, T, I> {}

/// Some consecutive slots of every column.
pub(super) struct Part<'a, T, I> {
    pub firsts: &'a mut [MaybeUninit<I>],
    pub seconds: &'a mut [MaybeUninit<I>],
    pub deltas: &'a mut [MaybeUninit<Vec3<T>>],
    pub distances: &'a mut [MaybeUninit<T>],
    /// Empty unless asked for.
    pub shifts: &'a mut [MaybeUninit<Vec3<i32>>],
}

impl<'a, T: Real, I: Index> Columns<'a, T, I> {
    /// # Safety
    /// `outputs` are freshly allocated on the CPU, with floats of `T` and indices of `I`.
    pub unsafe fn of(outputs: &'a mut Outputs) -> Result<Self> {
        let start = |tensor: &Tensor| tensor.data_ptr();
        let (slots, shifts) = (outputs.slots, outputs.shifts.as_ref());
        let columns = Self {
            slots,
            pairs: start(&outputs.pairs).cast(),
            deltas: start(&outputs.deltas).cast(),
            distances: start(&outputs.distances).cast(),
            shifts: shifts.map(|shifts| start(shifts).cast()),
            outputs: PhantomData,
        };
        let span = |start: usize, bytes_per_slot: usize| start..start + slots * bytes_per_slot;
        fault_in(&[
            span(columns.pairs.addr(), 2 * size_of::<I>()),
            span(columns.deltas.addr(), size_of::<Vec3<T>>()),
            span(columns.distances.addr(), size_of::<T>()),
            columns.shifts.map_or(0..0, |shifts| span(shifts.addr(), size_of::<Vec3<i32>>())),
        ])?;
        Ok(columns)
    }

    /// Those of `slots` that exist.
    ///
    /// # Safety
    /// No other part has any of these slots while this one lives.
    #[inline(always)]
    pub unsafe fn part(&self, slots: Range<usize>) -> Part<'_, T, I> {
        /// # Safety
        /// `column` has these rows, and nothing else refers to them.
        #[inline(always)]
        unsafe fn rows<'a, V>(column: *mut V, rows: Range<usize>) -> &'a mut [MaybeUninit<V>] {
            if rows.is_empty() {
                return &mut [];
            }
            // SAFETY: the caller's promise.
            unsafe { std::slice::from_raw_parts_mut(column.add(rows.start).cast(), rows.len()) }
        }
        let Range { start, end } = slots.start..slots.end.min(self.slots);
        // SAFETY: the caller's promise, and the shapes that `Outputs::allocate` gives.
        unsafe {
            Part {
                firsts: rows(self.pairs, start..end),
                seconds: rows(self.pairs.wrapping_add(self.slots), start..end),
                deltas: rows(self.deltas, start..end),
                distances: rows(self.distances, start..end),
                shifts: self.shifts.map_or(&mut [], |shifts| rows(shifts, start..end)),
            }
        }
    }

    /// Starts to load the four slots from `slot` on, which need not exist.
    #[inline(always)]
    pub fn prefetch(&self, slot: usize) {
        prefetch(self.pairs.wrapping_add(slot));
        prefetch(self.pairs.wrapping_add(self.slots + slot));
        prefetch(self.deltas.wrapping_add(slot));
        prefetch(self.deltas.wrapping_add(slot + 2));
        prefetch(self.distances.wrapping_add(slot));
        self.shifts.inspect(|shifts| prefetch(shifts.wrapping_add(slot)));
    }

    /// Pads from slot `first` on, with the atoms in turn. `i` counts `rows`, and `j` `atoms`.
    pub fn pad_from(
        &mut self,
        first: usize,
        [rows, atoms]: [usize; 2],
        delta: [f64; 3],
    ) -> Result<()> {
        let columns = &*self;
        for_each(ranges(self.slots.saturating_sub(first)), |slots| {
            let (start, end) = (first + slots.start, first + slots.end);
            let in_turn = |count: usize| (start % count..count).chain((0..count).cycle());
            // SAFETY: the ranges do not overlap, and `self` is borrowed exclusively.
            unsafe { columns.part(start..end) }.pad(in_turn(rows), delta);
            if rows != atoms {
                // SAFETY: as above, and that part is gone.
                let seconds = unsafe { columns.part(start..end) }.seconds.iter_mut();
                seconds.zip(in_turn(atoms)).for_each(|(j, atom)| _ = j.write(I::from(atom as i32)));
            }
            Ok(())
        })
    }

    /// Pads each row of a matrix with its own atom.
    pub fn pad_rows(&mut self, lengths: &[usize], width: usize, delta: [f64; 3]) -> Result<()> {
        let columns = &*self;
        for_each(ranges(lengths.len()), |atoms| {
            for atom in atoms {
                let slots = atom * width + lengths[atom]..(atom + 1) * width;
                // SAFETY: the slots lie in this atom's row, and `self` is borrowed exclusively.
                unsafe { columns.part(slots) }.pad(std::iter::repeat(atom), delta);
            }
            Ok(())
        })
    }
}

impl<T: Real, I: Index> Part<'_, T, I> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.distances.len()
    }

    /// An address in each cache line of the eight slots from `slot` on, which need not exist.
    #[inline(always)]
    pub fn lines(&self, slot: usize) -> [*const u8; 8] {
        fn thirds<V>(column: &[V], slot: usize) -> [*const u8; 3] {
            let start = column.as_ptr().wrapping_add(slot).cast::<u8>();
            [0, 1, 2].map(|third| start.wrapping_add(third * 8 * size_of::<V>() / 3))
        }
        let ([first, ..], [second, ..]) = (thirds(self.firsts, slot), thirds(self.seconds, slot));
        let ([distance, ..], deltas) = (thirds(self.distances, slot), thirds(self.deltas, slot));
        // An address that is not mapped would cost a walk through the page tables.
        let shifts = if self.shifts.is_empty() { deltas } else { thirds(self.shifts, slot) };
        [first, second, distance, deltas[0], deltas[1], deltas[2], shifts[0], shifts[2]]
    }

    /// Fills every slot with the pair of an atom and itself.
    pub fn pad(self, atoms: impl Iterator<Item = usize>, delta: [f64; 3]) {
        let delta = Vec3(delta).map(T::of);
        for (first, atom) in self.firsts.iter_mut().zip(atoms) {
            first.write(I::from(atom as i32));
        }
        self.seconds.copy_from_slice(self.firsts);
        self.deltas.fill(MaybeUninit::new(delta));
        self.distances.fill(MaybeUninit::new(delta.0[0]));
        self.shifts.fill(MaybeUninit::new(Vec3::default()));
    }
}
