//! A skin's candidates, which the wider search writes straight into their compact form.

use std::ops::Range;

use crate::base::{Fault, Limit, Result};
use crate::cpu::binning::{Atom, Sets};
use crate::cpu::budget::Budget;
use crate::cpu::members::positions;
use crate::cpu::memory::{fault_in, prefetch, require, with_capacity};
use crate::cpu::parallel::{running_sums, tabulate};
use crate::cpu::rule::Rule;
use crate::cpu::sinks::{Destination, Image, Rows, fill_sorted, row_lengths};
use crate::geometry::{Real, Shift};
use crate::request::Request;

/// Distances up to a cutoff, each in one byte. A longer one's is never lower.
#[derive(Clone, Copy)]
pub(super) struct Levels {
    per_square: f64,
}

impl Levels {
    pub fn up_to(cutoff: f64) -> Self {
        Self { per_square: 256.0 / (cutoff * cutoff) }
    }

    #[inline(always)]
    pub fn of(self, distance: f64) -> u8 {
        self.of_square(distance * distance.abs())
    }

    #[inline(always)]
    fn of_square(self, square: f64) -> u8 {
        (square * self.per_square) as u8
    }
}

/// In `(i, j, S)` order.
#[derive(Debug)]
pub(super) struct Store {
    pub seconds: Vec<u32>,
    pub shifts: Vec<Shift>,
    /// Of their distances when they were found.
    pub levels: Vec<u8>,
    pub offsets: Vec<i64>,
    /// By row: whether any of its shifts is not zero.
    pub is_shifted: Vec<bool>,
}

impl Store {
    /// For a sorted request. Soon after `most` pairs, it stops as at the limit on them.
    pub fn find<T: Real>(wider: &Request, most: usize) -> Result<Result<Self, Fault>> {
        let sets = sound!(Sets::<T>::new(wider));
        let rule = sound!(Rule::<T>::new(wider));
        let lengths = row_lengths(&sets, &rule, wider.atoms, &Budget::new(None, most))?;
        let starts = running_sums(&lengths.ok_or(Limit::Pairs)?)?;
        let slots = starts[wider.atoms];
        require(slots * (size_of::<u32>() + size_of::<Shift>() + size_of::<u8>()))?;
        let mut store = Self {
            seconds: with_capacity(slots)?,
            shifts: with_capacity(slots)?,
            levels: with_capacity(slots)?,
            offsets: tabulate(starts.len(), |row| starts[row] as i64)?,
            is_shifted: Vec::new(),
        };
        let mut room = Room::new(&mut store, slots, Levels::up_to(wider.options.cutoff))?;
        let rows = Rows { starts: &starts, width: None };
        fill_sorted(&sets, positions(wider), &rule, rows, &mut room)?;
        // SAFETY: the rows make up the slots, and the walk has met the pairs that it counted.
        unsafe {
            store.seconds.set_len(slots);
            store.shifts.set_len(slots);
            store.levels.set_len(slots);
        }
        store.is_shifted = tabulate(wider.atoms, |atom| {
            store.shifts[store.row(atom)].iter().any(|&shift| shift != Shift::ZERO)
        })?;
        Ok(Ok(store))
    }

    #[inline(always)]
    pub fn row(&self, atom: usize) -> Range<usize> {
        self.offsets[atom] as usize..self.offsets[atom + 1] as usize
    }

    pub fn row_of(&self, slot: usize) -> usize {
        self.offsets.partition_point(|&start| start as usize <= slot) - 1
    }

    /// Starts to load a row, if there is one. Reads that skip slots defeat the processor's guess.
    #[inline(always)]
    pub fn prefetch_row(&self, atom: usize) {
        let Some(&is_shifted) = self.is_shifted.get(atom) else { return };
        for slot in self.row(atom).take(256).step_by(16) {
            prefetch(self.seconds.as_ptr().wrapping_add(slot));
            if is_shifted {
                prefetch(self.shifts.as_ptr().wrapping_add(slot));
                prefetch(self.shifts.as_ptr().wrapping_add(slot + 8));
            }
        }
    }
}

/// The memory of a store that is being filled. It has every slot of the rows.
struct Room {
    seconds: *mut u32,
    shifts: *mut Shift,
    levels: *mut u8,
    scale: Levels,
}

// SAFETY: a shared `Room` reaches its memory only through `write`, whose callers keep apart.
unsafe impl Sync for Room {}

impl Room {
    fn new(store: &mut Store, slots: usize, scale: Levels) -> Result<Self> {
        let (seconds, shifts) = (store.seconds.as_mut_ptr(), store.shifts.as_mut_ptr());
        let levels = store.levels.as_mut_ptr();
        let span = |start: usize, bytes_per_slot: usize| start..start + slots * bytes_per_slot;
        fault_in(&[
            span(seconds.addr(), size_of::<u32>()),
            span(shifts.addr(), size_of::<Shift>()),
            span(levels.addr(), size_of::<u8>()),
        ])?;
        Ok(Self { seconds, shifts, levels, scale })
    }
}

impl<T: Real> Destination<T> for Room {
    #[inline(always)]
    unsafe fn write(
        &self,
        slots: Range<usize>,
        centre: &Atom<T>,
        (images, chosen): (&[Image], &[u32]),
        next: Option<usize>,
    ) {
        let Self { seconds, shifts, levels, scale } = *self;
        let origin = centre.position.map(T::into);
        for slot in next.into_iter().flat_map(|next| (next..next + slots.len()).step_by(8)) {
            prefetch(seconds.wrapping_add(slot));
            prefetch(shifts.wrapping_add(slot));
        }
        for (slot, &lane) in slots.zip(chosen) {
            let image = &images[lane as usize];
            let delta = (image.position - origin) + image.offset;
            // SAFETY: the slot is one of a row's, and the caller's alone.
            unsafe {
                seconds.add(slot).write(image.atom);
                shifts.add(slot).write(Shift::pack(image.shift));
                levels.add(slot).write(scale.of_square(delta.dot(delta)));
            }
        }
    }
}
