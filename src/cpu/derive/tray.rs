//! Measures a skin's candidates anew. The numbers are those of a search, bit for bit.
//!
//! A short loop gathers them onto a tray, from which whole vectors are then measured.

use std::ops::Range;

use super::selection::PerAtom;
use super::store::Store;
use crate::cpu::columns::{Index, Part};
use crate::geometry::{PeriodicRows, Real, Shift, Vec3};

/// So many candidates stay in the first cache.
pub(super) const TRAY: usize = 256;
const ROWS_AHEAD: usize = 4;

/// An atom as it is now, and how it has been wrapped since the candidates were found.
#[derive(Clone, Copy, Default)]
#[repr(C, align(32))]
pub(super) struct Mover {
    position: Vec3,
    wrap: Shift,
}

impl Mover {
    /// Zeros are made positive, and so are then those of a difference.
    #[inline(always)]
    pub fn new(position: Vec3, wrap: Shift) -> Self {
        Self { position: position + Vec3::default(), wrap }
    }
}

pub(super) struct Atoms<'a> {
    pub movers: Vec<Mover>,
    pub lattices: &'a [PeriodicRows],
    /// A candidate at one of these levels is listed.
    pub sure: Range<u8>,
    /// One above this level is not.
    pub highest: u8,
}

/// Some candidates that have one cell, in the order of their slots.
#[repr(C, align(64))]
pub(super) struct Tray<'a> {
    /// From one atom to the other, before the shift.
    gaps: [Vec3; TRAY],
    shifts: [Shift; TRAY],
    ends: [[u32; 2]; TRAY],
    count: usize,
    /// The row of the last one.
    atom: usize,
    all: &'a Store,
    now: &'a Atoms<'a>,
    per_atom: &'a PerAtom<'a>,
}

impl<'a> Tray<'a> {
    /// For candidates from slot `first` on.
    #[inline(always)]
    pub fn new(all: &'a Store, now: &'a Atoms, per_atom: &'a PerAtom, first: usize) -> Self {
        let (gaps, shifts, ends) = ([Vec3([0.0; 3]); _], [Shift::ZERO; _], [[0; 2]; _]);
        Self { gaps, shifts, ends, count: 0, atom: all.row_of(first), all, now, per_atom }
    }

    /// Takes the next few of `rest`, which are counted from slot `first`, and returns them. It
    /// calls `meanwhile` with the number of each. Inlined, its loop would be short of registers.
    #[inline(never)]
    pub fn take<'p>(
        &mut self,
        first: usize,
        rest: &mut &'p [u16],
        meanwhile: impl Fn(usize),
    ) -> Option<&'p [u16]> {
        let (all, movers, places) = (self.all, &self.now.movers[..], &rest[..rest.len().min(TRAY)]);
        let mut count = 0;
        while let Some(&at) = places.get(count) {
            let mut atom = self.atom;
            while all.row(atom).end <= first + usize::from(at) {
                atom += 1;
            }
            if count > 0 && self.per_atom.system(atom) != self.per_atom.system(self.atom) {
                break;
            }
            self.atom = atom;
            all.prefetch_row(atom + ROWS_AHEAD);
            let (slots, from, is_shifted) =
                (first..all.row(atom).end, movers[atom], all.is_shifted[atom]);
            let (seconds, shifts) = (&all.seconds[slots.clone()], &all.shifts[slots]);
            while let Some(&at) = places.get(count)
                && let Some(&j) = seconds.get(usize::from(at))
            {
                let to = &movers[j as usize];
                let earlier = if is_shifted { shifts[usize::from(at)] } else { Shift::ZERO };
                // Wrapping moves all images of a pair alike, and so keeps their order.
                self.shifts[count] = earlier + from.wrap - to.wrap;
                self.gaps[count] = to.position - from.position;
                self.ends[count] = [atom as u32, j];
                meanwhile(count);
                count += 1;
            }
        }
        self.count = count;
        rest.split_off(..count).filter(|taken| !taken.is_empty())
    }

    /// An unshifted pair rounds as the plain difference does.
    #[inline(always)]
    fn deltas<T: Real>(&self) -> impl Iterator<Item = Vec3<T>> {
        let cell = self.now.lattices[self.per_atom.system(self.atom)].0;
        self.gaps[..self.count].iter().zip(&self.shifts).map(
            #[inline(always)]
            move |(&gap, shift)| {
                let delta = (gap + shift.unpack().map(f64::from).times(&cell)).map(T::of);
                // Rounding a tiny component may leave a negative zero.
                if size_of::<T>() < size_of::<f64>() { delta + Vec3::default() } else { delta }
            },
        )
    }

    #[inline(always)]
    pub fn squares<'r, T: Real>(&self, room: &'r mut [T; TRAY]) -> &'r [T] {
        for (square, delta) in room.iter_mut().zip(self.deltas::<T>()) {
            *square = delta.dot(delta);
        }
        &room[..self.count]
    }

    /// Whether the selection lists a candidate at this distance.
    #[inline(always)]
    pub fn admits<T: Real>(&self, number: usize, distance: T) -> bool {
        let [i, j] = self.ends[number].map(|atom| atom as usize);
        (i == j) & (self.shifts[number] == Shift::ZERO) | self.per_atom.admits(i, j, distance)
    }

    /// Fills the slots of `part` from `first` on.
    #[inline(always)]
    pub fn write<T: Real, I: Index>(&self, part: &mut Part<T, I>, first: usize) {
        let slots = first..first + self.count;
        let ends = part.firsts[slots.clone()].iter_mut().zip(&mut part.seconds[slots.clone()]);
        for ((first, second), &[i, j]) in ends.zip(&self.ends) {
            first.write(I::from(i as i32));
            second.write(I::from(j as i32));
        }
        let measures =
            part.deltas[slots.clone()].iter_mut().zip(&mut part.distances[slots.clone()]);
        for ((out, distance), delta) in measures.zip(self.deltas::<T>()) {
            out.write(delta);
            distance.write(delta.dot(delta).sqrt());
        }
        let shifts = part.shifts.get_mut(slots).unwrap_or_default();
        for (out, shift) in shifts.iter_mut().zip(&self.shifts) {
            out.write(shift.unpack());
        }
    }
}
