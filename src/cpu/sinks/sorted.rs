//! Writes a list in `(i, j, S)` order: each row goes straight into its slots.

use super::images::Images;
use super::rows::{Destination, Neighbor, Rows, write_held};
use crate::base::Result;
use crate::cpu::binning::Sets;
use crate::cpu::capability::vectorised;
use crate::cpu::filter::Lanes;
use crate::cpu::memory::reserve;
use crate::cpu::round::Round;
use crate::cpu::rule::Rule;
use crate::cpu::tiles::Centre;
use crate::cpu::walk::{Needs, Sink, walk};
use crate::geometry::{Real, Shift, Vec3};

/// `positions` are the points', by atom.
pub(in crate::cpu) fn fill_sorted<T: Real>(
    sets: &Sets<T>,
    positions: &[Vec3<T>],
    rule: &Rule<T>,
    rows: Rows,
    destination: &mut impl Destination<T>,
) -> Result<()> {
    let destination = &*destination;
    let writer = || {
        let (lanes, images, held) = Default::default();
        Writer { positions, rows, destination, lanes, images, held }
    };
    walk(sets, rule, Needs::SortedRows, writer)
}

struct Writer<'a, T, D> {
    positions: &'a [Vec3<T>],
    rows: Rows<'a>,
    /// Only writers use it while the walk lasts, and the walk gives a row to one writer.
    destination: &'a D,
    lanes: Lanes,
    images: Images,
    /// Of a row that is too long to come sorted.
    held: Vec<Neighbor>,
}

impl<'a, T: Real, D: Destination<T>> Sink<'a, T> for Writer<'a, T, D> {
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

impl<'a, T: Real, D: Destination<T>> Writer<'a, T, D> {
    #[inline(always)]
    fn write(&mut self, round: &Round<T>) -> Result<()> {
        let (rows, destination) = (self.rows, self.destination);
        self.images.start(round, |centre| rows.slots(centre.row).len())?;
        for (seat, centre) in round.centres.iter().enumerate() {
            let lanes = round.hits(centre, &mut self.lanes)?;
            let images = self.images.of(round, &centre.atom, lanes)?;
            // The next row may lie anywhere.
            let next = rows.slots(round.centres.get(seat + 1).unwrap_or(centre).row).start;
            // SAFETY: the slots are this centre's row.
            unsafe { destination.write(rows.slots(centre.row), &centre.atom, images, Some(next)) };
        }
        Ok(())
    }

    fn hold(&mut self, round: &Round<T>, centre: &Centre<T>) -> Result<()> {
        let (lanes, from) = (round.hits(centre, &mut self.lanes)?, &centre.atom);
        reserve(&mut self.held, lanes.len())?;
        self.held.extend(lanes.iter().map(|&lane| {
            let (atom, shift) = round.candidate(lane, from.wrap);
            Neighbor { atom: atom.index, shift: Shift::pack(shift) }
        }));
        if round.is_last {
            self.held.sort_unstable();
            let (slots, seen) = (self.rows.slots(centre.row), (self.positions, &round.cell));
            // SAFETY: the slots are this centre's row.
            unsafe {
                write_held(self.destination, slots, from, &self.held, seen, &mut self.images)
            }?;
            self.held.clear();
        }
        Ok(())
    }
}
