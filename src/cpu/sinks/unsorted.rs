//! Writes a list in the order of the bins. Each pair is met once, and a full list then copies it.

use std::ops::Range;

use super::images::Images;
use crate::base::Result;
use crate::cpu::binning::Sets;
use crate::cpu::capability::vectorised;
use crate::cpu::columns::{Columns, Index};
use crate::cpu::filter::Lanes;
use crate::cpu::round::Round;
use crate::cpu::rule::Rule;
use crate::cpu::walk::{Needs, Sink, walk};
use crate::geometry::Real;

/// Pairs are finished and mirrored in stretches about this long, which stay in the first cache.
const STRETCH: usize = 96;

/// `starts` are the running sums of the rows' lengths. Pairs past the end of `columns` are dropped.
pub(in crate::cpu) fn fill_unsorted<T: Real, I: Index>(
    sets: &Sets<T>,
    rule: &Rule<T>,
    starts: &[usize],
    columns: &mut Columns<T, I>,
) -> Result<()> {
    let columns = &*columns;
    let writer = || {
        let (free, lanes, images) = Default::default();
        Writer { rule, starts, columns, free, lanes, images }
    };
    walk(sets, rule, Needs::EachPairOnce, writer)
}

struct Writer<'a, T, I> {
    rule: &'a Rule<'a, T>,
    starts: &'a [usize],
    /// Only writers use them while the walk lasts.
    columns: &'a Columns<'a, T, I>,
    /// What is left of the slots of the tile's rows. The walk gives a tile to one writer.
    free: Range<usize>,
    lanes: Lanes,
    images: Images,
}

impl<T: Real, I: Index> Sink<'_, T> for Writer<'_, T, I> {
    fn add(&mut self, round: &Round<T>) -> Result<()> {
        if round.is_first {
            let (first, last) = (&round.centres[0], &round.centres[round.centres.len() - 1]);
            self.free = self.starts[first.row]..self.starts[last.row + 1];
            if self.rule.has_unmet_pair() {
                let (slots, atoms) = (self.take(round.centres.len()), round.centres.iter());
                // SAFETY: they were free.
                let part = unsafe { self.columns.part(slots) };
                part.pad(atoms.map(|centre| centre.atom.index as usize), [0.0; 3]);
            }
        }
        vectorised(
            #[inline(always)]
            || self.write(round),
        )
    }
}

impl<T: Real, I: Index> Writer<'_, T, I> {
    #[inline(always)]
    fn take(&mut self, count: usize) -> Range<usize> {
        let start = self.free.start;
        self.free.start = self.free.end.min(start + count);
        start..self.free.start
    }

    #[inline(always)]
    fn write(&mut self, round: &Round<T>) -> Result<()> {
        let (starts, full, mut unfinished) = (self.starts, self.rule.full, self.free.start);
        let length = |row: usize| (starts[row + 1] - starts[row]) >> usize::from(full);
        self.images.start(round, |centre| length(centre.row))?;
        for centre in round.centres.iter().filter(|centre| length(centre.row) > 0) {
            let lanes = round.hits(centre, &mut self.lanes)?;
            let (count, images) = (lanes.len(), self.images.of(round, &centre.atom, lanes)?);
            // SAFETY: they are free.
            let mut part = unsafe { self.columns.part(self.free.clone()) };
            if full {
                part.write::<false>(&centre.atom, images);
            } else {
                part.write::<true>(&centre.atom, images);
            }
            if self.take(count).end - unfinished >= STRETCH {
                unfinished = self.finish(unfinished);
            }
        }
        self.finish(unfinished);
        Ok(())
    }

    /// Finishes the pairs from slot `first` on, which `write` has begun. Returns the next slot.
    #[inline(always)]
    fn finish(&mut self, first: usize) -> usize {
        let (columns, begun) = (self.columns, first..self.free.start);
        let mirrors = self.take(if self.rule.full { begun.len() } else { 0 });
        // SAFETY: the two ranges are apart, and the tile's. `begun` lacks only its distances.
        unsafe {
            let mut pairs = columns.part(begun);
            pairs.measure(
                #[inline(always)]
                |slot| {
                    columns.prefetch(mirrors.end + slot);
                    if !mirrors.is_empty() {
                        columns.prefetch(mirrors.start + slot);
                    }
                },
            );
            columns.part(mirrors).mirror(&pairs);
        }
        self.free.start
    }
}
