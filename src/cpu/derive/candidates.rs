//! Sifts a skin's candidates into the list that a fresh search would give.

use std::cmp::Ordering;
use std::mem::MaybeUninit;
use std::ops::Range;

use tch::Kind;

use super::centre::{Centre, Mover};
use super::marks::{Marks, STRETCH};
use super::offsets::Offsets;
use super::selection::PerAtom;
use super::sift::{Sieve, Source};
use super::store::Store;
use crate::base::{Report, Result};
use crate::cpu::columns::{Index, Part};
use crate::cpu::memory::{self, filled, reserve};
use crate::cpu::parallel::{for_each, ranges, split};
use crate::geometry::{PeriodicRows, Real, Vec3};
use crate::layout::{Frame, Outputs};
use crate::request::Request;
use crate::torch;

pub(super) struct Atoms<'a> {
    pub movers: Vec<Mover>,
    pub lattices: &'a [PeriodicRows],
    /// A candidate below the first level is within the cutoff, and one above the second is not.
    pub doubtful: [u8; 2],
}

impl Store {
    /// `None` if the selection has a fault.
    pub fn sift<T: Real>(
        &self,
        request: &Request,
        now: &Atoms,
    ) -> Result<Option<(Outputs, Report)>> {
        let (selection, threshold) = (PerAtom::of(request), request.threshold());
        if !selection.is_sound(request) {
            return Ok(None);
        }
        let mut rows = Rows { all: self, now, selection, threshold, nearest: None };
        rows.nearest = request.options.max_neighbors.map(|most| rows.pick(most)).transpose()?;
        match request.options.index_dtype {
            Kind::Int64 => list::<T, i64>(request, &rows).map(Some),
            _ => list::<T, i32>(request, &rows).map(Some),
        }
    }
}

fn list<T: Real, I: Index>(request: &Request, rows: &Rows<T>) -> Result<(Outputs, Report)> {
    let sieve = Sieve::new::<T, I>(rows, rows.all.seconds.len())?;
    let size = request.size.unwrap_or(sieve.kept());
    let report = Report::new(Ok(sieve.kept()), size, false);
    memory::require(size * request.bytes_per_pair())?;
    let frame = Frame::new(request, |shape| torch::empty(&shape, Kind::Int64, request.device))?;
    let mut outputs = Outputs::allocate(request, size, frame)?;
    // SAFETY: `allocate` has just made them, of these types, and too few slots are a fault.
    unsafe { sieve.fill::<T, I>(rows, &rows.all.offsets, report, &mut outputs) }?;
    Ok((outputs, report))
}

struct Rows<'a, T> {
    all: &'a Store,
    now: &'a Atoms<'a>,
    selection: PerAtom<'a>,
    threshold: T,
    /// With `max_neighbors`, whether each candidate is kept.
    nearest: Option<Vec<bool>>,
}

impl<T: Real> Rows<'_, T> {
    #[inline(always)]
    fn centre<'a>(&'a self, atom: usize, offsets: &'a mut Offsets) -> Centre<'a> {
        offsets.use_cell(&self.now.lattices[self.selection.system(atom)].0);
        Centre::new(atom, self.all, &self.now.movers, offsets)
    }

    /// The distance of a candidate that is listed, but for `max_neighbors`.
    #[inline(always)]
    fn listed(&self, centre: &mut Centre, slot: usize) -> Option<T> {
        let j = self.all.seconds[slot];
        let (shift, delta) = centre.pair::<T>(slot);
        let distance = (delta.dot(delta) < self.threshold).then(|| delta.dot(delta).sqrt())?;
        let is_self = j as usize == centre.atom && shift == Vec3::default();
        (is_self || self.selection.admits(centre.atom, j as usize, distance)).then_some(distance)
    }

    fn pick(&self, most: usize) -> Result<Vec<bool>> {
        let (all, tasks) = (self.all, ranges(self.now.movers.len()));
        let slots = |atoms: &Range<usize>| all.row(atoms.start).start..all.row(atoms.end - 1).end;
        let mut keeps = filled(false, all.seconds.len())?;
        let parts = split(&mut keeps, tasks.clone().map(|atoms| slots(&atoms).len()));
        for_each(tasks.zip(parts), |(atoms, keeps)| {
            let (first, mut listed) = (slots(&atoms).start, Vec::new());
            let mut offsets = Offsets::new();
            for atom in atoms {
                let (mut centre, row) = (self.centre(atom, &mut offsets), all.row(atom));
                reserve(&mut listed, row.len())?;
                listed.extend(row.filter_map(|slot| Some((self.listed(&mut centre, slot)?, slot))));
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
    /// The earlier distance settles most candidates.
    #[inline(always)]
    fn mark(&self, slots: Range<usize>, keeps: &mut [bool]) {
        if let Some(nearest) = &self.nearest {
            return keeps.copy_from_slice(&nearest[slots]);
        }
        let ([low, high], selects) = (self.now.doubtful, self.selection.selects());
        let (low, mut doubts) = (if selects { 0 } else { low }, [false; STRETCH]);
        for ((keeps, doubt), &level) in
            keeps.iter_mut().zip(&mut doubts).zip(&self.all.levels[slots.clone()])
        {
            (*keeps, *doubt) = (level < low, (low <= level) & (level <= high));
        }
        let (mut room, mut offsets, threshold) = ([0; _], Offsets::new(), self.threshold);
        let doubts = Marks::new(&doubts).places(&mut room);
        for (atom, run) in self.all.runs(slots.start, doubts) {
            let (mut centre, run) = (self.centre(atom, &mut offsets), &doubts[run]);
            if selects {
                for at in run.iter().map(|&at| usize::from(at)) {
                    keeps[at] = self.listed(&mut centre, slots.start + at).is_some();
                }
            } else {
                centre.mark(slots.start, run, threshold, keeps);
            }
        }
    }

    #[inline(always)]
    fn write(&self, first: usize, kept: &[u16], part: Part<T, I>) {
        let Part { firsts, seconds, deltas, distances, shifts } = part;
        let mut offsets = Offsets::new();
        for (atom, run) in self.all.runs(first, kept) {
            self.centre(atom, &mut offsets).write(
                first,
                &kept[run.clone()],
                &mut seconds[run.clone()],
                &mut deltas[run.clone()],
                shifts.get_mut(run.clone()).unwrap_or_default(),
            );
            firsts[run].fill(MaybeUninit::new(I::from(atom as i32)));
        }
        for (distance, delta) in distances.iter_mut().zip(deltas) {
            // SAFETY: the runs cover every slot, and so every delta has been written.
            let delta = unsafe { delta.assume_init() };
            distance.write(delta.dot(delta).sqrt());
        }
    }
}
