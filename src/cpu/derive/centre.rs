//! Measures the candidates of one atom anew. The numbers are those of a search, bit for bit.

use std::mem::MaybeUninit;

use super::offsets::Offsets;
use super::store::Store;
use crate::cpu::columns::Index;
use crate::geometry::{Real, Shift, Vec3};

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

/// All that the pairs of one row need.
pub(super) struct Centre<'a> {
    pub atom: usize,
    all: &'a Store,
    movers: &'a [Mover],
    offsets: &'a mut Offsets,
}

impl<'a> Centre<'a> {
    /// `offsets` are of the atom's cell.
    #[inline(always)]
    pub fn new(atom: usize, all: &'a Store, movers: &'a [Mover], offsets: &'a mut Offsets) -> Self {
        Self { atom, all, movers, offsets }
    }

    /// A candidate's shift and delta.
    #[inline(always)]
    pub fn pair<T: Real>(&mut self, slot: usize) -> (Vec3<i32>, Vec3<T>) {
        let ends = [self.atom, self.all.seconds[slot] as usize].map(|atom| &self.movers[atom]);
        shifted(ends, self.all.shifts[slot], self.offsets)
    }

    /// Says of the candidates at `places` from slot `first` whether their squares are below
    /// `threshold`. Inlined, its loops would be short of registers.
    #[inline(never)]
    pub fn mark<T: Real>(
        &mut self,
        first: usize,
        places: &[u16],
        threshold: T,
        keeps: &mut [bool],
    ) {
        self.visit::<T>(first, places, |number, _, _, delta| {
            keeps[usize::from(places[number])] = delta.dot(delta) < threshold;
        });
    }

    /// Fills a slot for each of those candidates. `shifts` may be empty.
    #[inline(never)]
    pub fn write<T: Real, I: Index>(
        &mut self,
        first: usize,
        places: &[u16],
        seconds: &mut [MaybeUninit<I>],
        deltas: &mut [MaybeUninit<Vec3<T>>],
        shifts: &mut [MaybeUninit<Vec3<i32>>],
    ) {
        let (seconds, deltas) = (&mut seconds[..places.len()], &mut deltas[..places.len()]);
        let mut write = |number: usize, j: u32, delta| {
            seconds[number].write(I::from(j as i32));
            deltas[number].write(delta);
        };
        match shifts.get_mut(..places.len()) {
            Some(shifts) => self.visit(first, places, |number, j, shift, delta| {
                write(number, j, delta);
                shifts[number].write(shift);
            }),
            None => self.visit(first, places, |number, j, _, delta| write(number, j, delta)),
        }
    }

    /// Hands on each candidate's number among `places`, its atom, shift and delta.
    #[inline(always)]
    fn visit<T: Real>(
        &mut self,
        first: usize,
        places: &[u16],
        mut take: impl FnMut(usize, u32, Vec3<i32>, Vec3<T>),
    ) {
        let (seconds, movers, from) =
            (&self.all.seconds[first..], self.movers, self.movers[self.atom]);
        let (shifts, offsets) = (&self.all.shifts[first..][..seconds.len()], &mut *self.offsets);
        let mut unshifted = 0;
        if !self.all.is_shifted[self.atom] {
            while let Some(&at) = places.get(unshifted)
                && let j = seconds[usize::from(at)]
                && let to = &movers[j as usize]
                && to.wrap == from.wrap
            {
                take(unshifted, j, Vec3::default(), (to.position - from.position).map(T::of));
                unshifted += 1;
            }
        }
        for (number, &at) in (unshifted..).zip(&places[unshifted..]) {
            let at = usize::from(at);
            let (shift, delta) =
                shifted([&from, &movers[seconds[at] as usize]], shifts[at], offsets);
            take(number, seconds[at], shift, delta);
        }
    }
}

/// The present shift and delta of a pair that had the `earlier` shift. Wrapping moves all images of
/// a pair alike, and so keeps their order. An unshifted pair rounds as the plain difference does.
#[inline(always)]
fn shifted<T: Real>(
    [from, to]: [&Mover; 2],
    earlier: Shift,
    offsets: &mut Offsets,
) -> (Vec3<i32>, Vec3<T>) {
    let offset = offsets.of(earlier + from.wrap - to.wrap);
    let delta = ((to.position - from.position) + offset.vector).map(T::of);
    // Rounding a tiny component may leave a negative zero.
    (offset.shift, if size_of::<T>() < size_of::<f64>() { delta + Vec3::default() } else { delta })
}
