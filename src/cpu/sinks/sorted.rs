//! Writes a list in `(i, j, S)` order: each row goes straight into its slots.

use std::cmp::Ordering;
use std::ops::Range;

use super::images::{Image, Images};
use crate::base::Result;
use crate::cpu::binning::{Atom, Binned};
use crate::cpu::capability::vectorised;
use crate::cpu::columns::{Columns, Index};
use crate::cpu::memory::reserve;
use crate::cpu::rule::Rule;
use crate::cpu::tiles::Centre;
use crate::cpu::walk::{Needs, Round, Sink, walk};
use crate::geometry::{Real, Shift, pair_delta};

/// Held pairs are written this many at a time.
const STRETCH: usize = 128;

/// Where each row lies in the outputs. No two overlap.
#[derive(Clone, Copy)]
pub(in crate::cpu) struct Rows<'a> {
    /// The running sums of the rows' lengths.
    pub starts: &'a [usize],
    /// Set for a matrix, whose rows start evenly.
    pub width: Option<usize>,
}

impl Rows<'_> {
    #[inline(always)]
    fn slots(self, row: usize) -> Range<usize> {
        let (start, end) = (self.starts[row], self.starts[row + 1]);
        self.width.map_or(start..end, |width| row * width..row * width + width.min(end - start))
    }
}

pub(in crate::cpu) fn fill_sorted<T: Real, I: Index>(
    binned: &Binned<T>,
    rule: &Rule<T>,
    rows: Rows,
    columns: &mut Columns<T, I>,
) -> Result<()> {
    let (columns, most) = (&*columns, rule.max_neighbors);
    let needs = if most == usize::MAX { Needs::SortedRows } else { Needs::RowByRow };
    let writer = || {
        let (lanes, images, held) = Default::default();
        Writer { most, rows, columns, lanes, images, held }
    };
    walk(binned, rule, needs, writer)
}

/// A pair of a row that is too long to come sorted, or of which only the nearest are wanted.
#[derive(Clone, Copy)]
struct Held<'a, T> {
    distance: T,
    index: u32,
    shift: Shift,
    atom: &'a Atom<T>,
}

struct Writer<'a, T, I> {
    /// The most pairs that a row keeps.
    most: usize,
    rows: Rows<'a>,
    /// Only writers use them while the walk lasts, and the walk gives a row to one writer.
    columns: &'a Columns<'a, T, I>,
    lanes: Vec<u32>,
    images: Images,
    held: Vec<Held<'a, T>>,
}

impl<'a, T: Real, I: Index> Sink<'a, T> for Writer<'a, T, I> {
    fn add(&mut self, round: &Round<'a, '_, T>) -> Result<()> {
        if !round.is_sorted {
            return round.centres.iter().try_for_each(|centre| self.hold(round, centre));
        }
        vectorised(
            #[inline(always)]
            || self.write(round),
        )
    }
}

impl<'a, T: Real, I: Index> Writer<'a, T, I> {
    #[inline(always)]
    fn write(&mut self, round: &Round<T>) -> Result<()> {
        let (rows, columns) = (self.rows, self.columns);
        self.images.start(round, |centre| rows.slots(centre.row).len())?;
        for (seat, centre) in round.centres.iter().enumerate() {
            let lanes = round.hits(centre, &mut self.lanes)?.lanes;
            let images = self.images.of(round, &centre.atom, lanes)?;
            // The next row may lie anywhere.
            let next = rows.slots(round.centres.get(seat + 1).unwrap_or(centre).row).start;
            let meanwhile = |slot| columns.prefetch(next + slot);
            // SAFETY: the slots are this centre's row.
            unsafe { write(columns, rows.slots(centre.row), &centre.atom, images, meanwhile) };
        }
        Ok(())
    }

    fn hold(&mut self, round: &Round<'a, '_, T>, centre: &Centre<T>) -> Result<()> {
        let (lanes, from) = (round.hits(centre, &mut self.lanes)?.lanes, &centre.atom);
        reserve(&mut self.held, lanes.len())?;
        self.held.extend(lanes.iter().map(|&lane| {
            let (atom, shift) = round.candidate(lane, from.wrap);
            let shift = Shift::pack(shift);
            let delta = pair_delta(from.position, atom.position, shift, &round.cell);
            Held { distance: delta.dot(delta).sqrt(), index: atom.index, shift, atom }
        }));
        // Pruning only once a row has doubled keeps both the time and the memory linear.
        if round.is_last || self.held.len() / 2 > self.most {
            keep_nearest(&mut self.held, self.most);
        }
        if !round.is_last {
            return Ok(());
        }
        self.held.sort_unstable_by_key(|held| (held.index, held.shift));
        let slots = self.rows.slots(centre.row);
        for (start, stretch) in slots.clone().step_by(STRETCH).zip(self.held.chunks(STRETCH)) {
            let image = |held: &Held<T>| Image::new(held.atom, held.shift.unpack(), &round.cell);
            let images = self.images.listed(stretch.iter().map(image))?;
            // SAFETY: the slots lie in this centre's row.
            unsafe { write(self.columns, start..slots.end, from, images, |_| {}) };
        }
        self.held.clear();
        Ok(())
    }
}

/// # Safety
/// No other thread has any of `slots`.
#[inline(always)]
unsafe fn write<T: Real, I: Index>(
    columns: &Columns<T, I>,
    slots: Range<usize>,
    centre: &Atom<T>,
    images: (&[Image], &[u32]),
    meanwhile: impl Fn(usize),
) {
    // SAFETY: the caller's promise. The part has no more slots than images, so all get a delta.
    unsafe {
        let mut part = columns.part(slots.start..slots.end.min(slots.start + images.1.len()));
        part.write::<false>(centre, images);
        part.measure(meanwhile);
    }
}

fn keep_nearest<T: Real>(row: &mut Vec<Held<T>>, most: usize) {
    if row.len() > most {
        let key = |held: &Held<T>| (held.distance, held.index, held.shift);
        row.select_nth_unstable_by(most, |a, b| {
            key(a).partial_cmp(&key(b)).unwrap_or(Ordering::Equal)
        });
        row.truncate(most);
    }
}
