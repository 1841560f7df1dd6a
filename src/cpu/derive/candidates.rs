//! Sifts a skin's candidates into the list that a fresh search would give.

use std::cmp::Ordering;
use std::ops::Range;
use std::ptr::null;

use tch::Kind;

use super::marks::{Marks, STRETCH};
use super::selection::PerAtom;
use super::sift::{Sieve, Source};
use super::store::Store;
use super::tray::{Atoms, TRAY, Tray};
use crate::base::{Report, Result};
use crate::cpu::columns::{Index, Part};
use crate::cpu::memory::{self, filled, prefetch, reserve};
use crate::cpu::parallel::{for_each, ranges, split};
use crate::geometry::Real;
use crate::layout::{Frame, Outputs};
use crate::request::Request;
use crate::torch;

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
    fn tray(&self, first: usize) -> Tray<'_> {
        Tray::new(self.all, self.now, &self.selection, first)
    }

    /// The distance of a tray's candidate that is listed, but for `max_neighbors`.
    #[inline(always)]
    fn listed(&self, tray: &Tray, number: usize, square: T) -> Option<T> {
        let distance = square.sqrt();
        ((square < self.threshold) & tray.admits(number, distance)).then_some(distance)
    }

    fn pick(&self, most: usize) -> Result<Vec<bool>> {
        let (all, tasks) = (self.all, ranges(self.now.movers.len()));
        let slots = |atoms: &Range<usize>| all.row(atoms.start).start..all.row(atoms.end - 1).end;
        let mut keeps = filled(false, all.seconds.len())?;
        let parts = split(&mut keeps, tasks.clone().map(|atoms| slots(&atoms).len()));
        for_each(tasks.zip(parts), |(atoms, keeps)| {
            let (first, mut listed) = (slots(&atoms).start, Vec::new());
            let (mut tray, mut squares) = (self.tray(first), [T::default(); _]);
            let every: [u16; STRETCH] = std::array::from_fn(|at| at as u16);
            for atom in atoms {
                let row = all.row(atom);
                reserve(&mut listed, row.len())?;
                for start in row.clone().step_by(STRETCH) {
                    let mut rest = &every[..STRETCH.min(row.end - start)];
                    while let Some(places) = tray.take(start, &mut rest, |_| ()) {
                        let squares = tray.squares(&mut squares).iter().zip(places).enumerate();
                        listed.extend(squares.filter_map(|(number, (&square, &at))| {
                            Some((self.listed(&tray, number, square)?, start + usize::from(at)))
                        }));
                    }
                }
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
        let (Range { start, end }, highest) = (self.now.sure.clone(), self.now.highest);
        let (selects, mut doubts) = (self.selection.selects(), [false; STRETCH]);
        for ((keeps, doubt), &level) in
            keeps.iter_mut().zip(&mut doubts).zip(&self.all.levels[slots.clone()])
        {
            *keeps = (start <= level) & (level < end);
            *doubt = !*keeps & (level <= highest);
        }
        let (mut room, mut squares, threshold) = ([0; _], [T::default(); _], self.threshold);
        let (mut tray, mut rest) = (self.tray(slots.start), Marks::new(&doubts).places(&mut room));
        while let Some(places) = tray.take(slots.start, &mut rest, |_| ()) {
            let squares = tray.squares(&mut squares).iter().zip(places);
            if selects {
                for (number, (&square, &at)) in squares.enumerate() {
                    keeps[usize::from(at)] = self.listed(&tray, number, square).is_some();
                }
            } else {
                squares.for_each(|(&square, &at)| keeps[usize::from(at)] = square < threshold);
            }
        }
    }

    /// While a tray is gathered, the slots for it are loaded.
    #[inline(always)]
    fn write(&self, first: usize, mut kept: &[u16], mut part: Part<T, I>) {
        let (mut tray, mut written, mut lines) = (self.tray(first), 0, [[null(); 8]; TRAY / 8]);
        while !kept.is_empty() {
            for (eighth, lines) in lines.iter_mut().enumerate() {
                *lines = part.lines(written + 8 * eighth);
            }
            let load = |number: usize| prefetch(lines.as_flattened()[number]);
            let taken = tray.take(first, &mut kept, load).unwrap_or_default();
            tray.write(&mut part, written);
            written += taken.len();
        }
    }
}
