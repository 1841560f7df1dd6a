//! Sifts a skin's candidates into the list that a fresh search would give.

use std::cmp::Ordering;
use std::mem::MaybeUninit;
use std::ops::Range;

use tch::{Kind, Tensor};

use super::selection::PerAtom;
use super::sift::{Sieve, Source};
use crate::base::{Report, Result};
use crate::cpu::columns::{Index, Part};
use crate::cpu::memory::{self, filled, reserve};
use crate::cpu::parallel::{for_each, ranges, split};
use crate::geometry::{PeriodicRows, Real, Vec3, shifted_delta};
use crate::layout::{Frame, Outputs};
use crate::request::Request;

/// In an entry: the candidate's shift was not zero.
pub(super) const SHIFTED: u32 = 1 << 31;

/// An atom as it is now.
#[derive(Clone, Copy)]
pub(super) struct Mover<T> {
    position: Vec3<T>,
    /// The lattice vectors by which it has been wrapped since the candidates were found.
    wrap: Vec3<i32>,
    /// [`SHIFTED`] if there are any.
    mark: u32,
}

impl<T> Mover<T> {
    pub fn new(position: Vec3<T>, wrap: Vec3<i32>) -> Self {
        Self { position, wrap, mark: if wrap == Vec3::default() { 0 } else { SHIFTED } }
    }
}

pub(super) struct Candidates<'a, T> {
    pub request: &'a Request,
    pub entries: &'a [u32],
    pub shifts: &'a [Vec3<i32>],
    pub offsets: &'a [i64],
    pub movers: &'a [Mover<T>],
    pub lattices: &'a [PeriodicRows],
}

impl<T: Real> Candidates<'_, T> {
    /// `None` if the selection has a fault.
    pub fn sift(&self) -> Result<Option<(Outputs, Report)>> {
        let Self { request, entries, shifts, offsets, movers, lattices } = *self;
        let (atoms, threshold) = (PerAtom::of(request), request.threshold());
        if !atoms.is_sound(request) {
            return Ok(None);
        }
        let mut rows =
            Rows { entries, shifts, offsets, movers, lattices, atoms, threshold, nearest: None };
        rows.nearest = request.options.max_neighbors.map(|most| rows.pick(most)).transpose()?;
        match request.options.index_dtype {
            Kind::Int64 => list::<T, i64>(request, &rows).map(Some),
            _ => list::<T, i32>(request, &rows).map(Some),
        }
    }
}

fn list<T: Real, I: Index>(request: &Request, rows: &Rows<T>) -> Result<(Outputs, Report)> {
    let sieve = Sieve::new::<T, I>(rows, rows.entries.len())?;
    let size = request.size.unwrap_or(sieve.kept());
    let report = Report::new(Ok(sieve.kept()), size, false);
    memory::require(size * request.bytes_per_pair())?;
    let frame = Frame::new(request, |shape| Tensor::f_empty(shape, (Kind::Int64, request.device)))?;
    let mut outputs = Outputs::allocate(request, size, frame)?;
    // SAFETY: `allocate` has just made them, of these types, and too few slots are a fault.
    unsafe { sieve.fill::<T, I>(rows, rows.offsets, report, &mut outputs) }?;
    Ok((outputs, report))
}

struct Rows<'a, T> {
    entries: &'a [u32],
    shifts: &'a [Vec3<i32>],
    offsets: &'a [i64],
    movers: &'a [Mover<T>],
    lattices: &'a [PeriodicRows],
    atoms: PerAtom<'a>,
    threshold: T,
    /// With `max_neighbors`, whether each candidate is kept.
    nearest: Option<Vec<bool>>,
}

/// The atom of one row.
struct Centre<'a, T> {
    atom: usize,
    mover: Mover<T>,
    cell: &'a [Vec3; 3],
}

impl<T: Real> Rows<'_, T> {
    #[inline(always)]
    fn centre(&self, atom: usize) -> Centre<'_, T> {
        Centre { atom, mover: self.movers[atom], cell: &self.lattices[self.atoms.system(atom)].0 }
    }

    #[inline(always)]
    fn row(&self, atom: usize) -> Range<usize> {
        self.offsets[atom] as usize..self.offsets[atom + 1] as usize
    }

    #[inline(always)]
    fn row_of(&self, slot: usize) -> usize {
        self.offsets.partition_point(|&start| start as usize <= slot) - 1
    }

    /// A candidate's `j`, shift and delta. Wrapping moves all images of a pair alike, and so keeps
    /// their order.
    #[inline(always)]
    fn pair(&self, centre: &Centre<T>, slot: usize, entry: u32) -> (usize, Vec3<i32>, Vec3<T>) {
        let j = (entry & !SHIFTED) as usize;
        let (from, to) = (&centre.mover, &self.movers[j]);
        if (entry | from.mark | to.mark) & SHIFTED == 0 {
            return (j, Vec3::default(), to.position - from.position);
        }
        // With a shift of zero this rounds as the plain difference does.
        let shift = self.shifts[slot] + from.wrap - to.wrap;
        (j, shift, shifted_delta(from.position, to.position, shift.map(f64::from), centre.cell))
    }

    /// The distance of a candidate that is listed, but for `max_neighbors`.
    #[inline(always)]
    fn listed(&self, centre: &Centre<T>, slot: usize) -> Option<T> {
        let (j, shift, delta) = self.pair(centre, slot, self.entries[slot]);
        let distance = (delta.dot(delta) < self.threshold).then(|| delta.dot(delta).sqrt())?;
        let is_self = j == centre.atom && shift == Vec3::default();
        (is_self || self.atoms.admits(centre.atom, j, distance)).then_some(distance)
    }

    fn pick(&self, most: usize) -> Result<Vec<bool>> {
        let (mut keeps, tasks) = (filled(false, self.entries.len())?, ranges(self.movers.len()));
        let slots = |atoms: &Range<usize>| self.row(atoms.start).start..self.row(atoms.end - 1).end;
        let parts = split(&mut keeps, tasks.clone().map(|atoms| slots(&atoms).len()));
        for_each(tasks.zip(parts), |(atoms, keeps)| {
            let (first, mut listed) = (slots(&atoms).start, Vec::new());
            for atom in atoms {
                let (centre, row) = (self.centre(atom), self.row(atom));
                reserve(&mut listed, row.len())?;
                listed.extend(row.filter_map(|slot| Some((self.listed(&centre, slot)?, slot))));
                if listed.len() > most {
                    listed.select_nth_unstable_by(most, |a, b| {
                        a.partial_cmp(b).unwrap_or(Ordering::Equal)
                    });
                }
                listed.drain(..).take(most).for_each(|(_, slot)| keeps[slot - first] = true);
            }
            Ok(())
        })?;
        Ok(keeps)
    }
}

impl<T: Real, I: Index> Source<T, I> for Rows<'_, T> {
    #[inline(always)]
    fn mark(&self, slots: Range<usize>, keeps: &mut [bool]) {
        if let Some(nearest) = &self.nearest {
            return keeps.copy_from_slice(&nearest[slots]);
        }
        let (mut atom, mut start) = (self.row_of(slots.start), slots.start);
        while start < slots.end {
            let (centre, row) = (self.centre(atom), start..self.row(atom).end.min(slots.end));
            let keeps = &mut keeps[row.start - slots.start..row.end - slots.start];
            (atom, start) = (atom + 1, row.end);
            if self.atoms.selects() {
                for (keeps, slot) in keeps.iter_mut().zip(row) {
                    *keeps = self.listed(&centre, slot).is_some();
                }
                continue;
            }
            for ((keeps, &entry), slot) in keeps.iter_mut().zip(&self.entries[row.clone()]).zip(row)
            {
                let (.., delta) = self.pair(&centre, slot, entry);
                *keeps = delta.dot(delta) < self.threshold;
            }
        }
    }

    #[inline(always)]
    fn write(&self, first: usize, kept: &[u16], part: Part<T, I>) {
        let (mut atom, mut place, count) = (self.row_of(first), 0, kept.len());
        let Part { firsts, seconds, deltas, distances, shifts } = part;
        let (seconds, deltas) = (&mut seconds[..count], &mut deltas[..count]);
        while place < count {
            let (centre, start, end) = (self.centre(atom), place, self.row(atom).end);
            while let Some(slot) = kept.get(place).map(|&at| first + usize::from(at))
                && slot < end
            {
                let (j, shift, delta) = self.pair(&centre, slot, self.entries[slot]);
                seconds[place].write(I::from(j as i32));
                // A zero component is positive, as in a search.
                deltas[place].write(delta + Vec3::default());
                if let Some(out) = shifts.get_mut(place) {
                    out.write(shift);
                }
                place += 1;
            }
            firsts[start..place].fill(MaybeUninit::new(I::from(atom as i32)));
            atom += 1;
        }
        for (distance, delta) in distances.iter_mut().zip(deltas) {
            // SAFETY: the loop above has written every delta.
            let delta = unsafe { delta.assume_init() };
            distance.write(delta.dot(delta).sqrt());
        }
    }
}
