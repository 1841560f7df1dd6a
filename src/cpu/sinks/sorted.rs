//! Writes a list in `(i, j, S)` order: each row goes straight into its slots.

use super::images::Images;
use super::rows::{Neighbor, Rows, write, write_held};
use crate::base::Result;
use crate::cpu::binning::Sets;
use crate::cpu::capability::vectorised;
use crate::cpu::columns::{Columns, Index};
use crate::cpu::memory::reserve;
use crate::cpu::round::Round;
use crate::cpu::rule::Rule;
use crate::cpu::tiles::Centre;
use crate::cpu::walk::{Needs, Sink, walk};
use crate::geometry::{Real, Shift, Vec3};

/// `positions` are the points', by atom.
pub(in crate::cpu) fn fill_sorted<T: Real, I: Index>(
    sets: &Sets<T>,
    positions: &[Vec3<T>],
    rule: &Rule<T>,
    rows: Rows,
    columns: &mut Columns<T, I>,
) -> Result<()> {
    let columns = &*columns;
    let writer = || {
        let (lanes, images, held) = Default::default();
        Writer { positions, rows, columns, lanes, images, held }
    };
    walk(sets, rule, Needs::SortedRows, writer)
}

struct Writer<'a, T, I> {
    positions: &'a [Vec3<T>],
    rows: Rows<'a>,
    /// Only writers use them while the walk lasts, and the walk gives a row to one writer.
    columns: &'a Columns<'a, T, I>,
    lanes: Vec<u32>,
    images: Images,
    /// Of a row that is too long to come sorted.
    held: Vec<Neighbor>,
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

    fn hold(&mut self, round: &Round<T>, centre: &Centre<T>) -> Result<()> {
        let (lanes, from) = (round.hits(centre, &mut self.lanes)?.lanes, &centre.atom);
        reserve(&mut self.held, lanes.len())?;
        self.held.extend(lanes.iter().map(|&lane| {
            let (atom, shift) = round.candidate(lane, from.wrap);
            Neighbor { atom: atom.index, shift: Shift::pack(shift) }
        }));
        if round.is_last {
            self.held.sort_unstable();
            let (slots, seen) = (self.rows.slots(centre.row), (self.positions, &round.cell));
            // SAFETY: the slots are this centre's row.
            unsafe { write_held(self.columns, slots, from, &self.held, seen, &mut self.images) }?;
            self.held.clear();
        }
        Ok(())
    }
}
