//! The search over binned atoms: up to 32 atoms of one bin meet the shell around it.

use std::ops::ControlFlow;

use super::binning::{Atom, Binned, Bucket};
use super::filter::{Centres, JUDGE, Lanes, Local, ROUND};
use super::rule::{Point, Rule};
use crate::geometry::{Real, Shift, Vec3};

pub(super) const TILE: usize = 32;
/// Binned atoms per task.
const TASK: usize = 256;

impl<T: Real> Point<T> {
    #[inline(always)]
    fn new(atom: &Atom<T>, image: Shift) -> Self {
        Self { position: atom.position, atom: atom.index, shift: image - atom.wrap }
    }
}

/// Candidates with their verdicts: bit `k` of a hit mask pairs it with centre `k`.
pub(super) struct Round<'a, T> {
    pub cell: &'a [Vec3; 3],
    pub centres: &'a [Point<T>],
    pub candidates: &'a [Point<T>],
    pub hits: &'a [u32],
    /// The pairs that needed the exact test, whether or not they passed.
    pub retested: usize,
}

impl<T> Round<'_, T> {
    pub fn hit_count(&self) -> usize {
        self.hits.iter().map(|mask| mask.count_ones()).sum::<u32>() as usize
    }
}

pub(super) trait Sink<T> {
    fn add(&mut self, round: &Round<T>) -> ControlFlow<()>;

    /// The centres have met all their candidates.
    fn flush(&mut self, _centres: &[Point<T>]) {}
}

/// The places of the set bits, lowest first.
#[inline(always)]
pub(super) fn bits(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (mask != 0).then_some(mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lowest
    })
}

pub(super) struct Walker<'a, T> {
    binned: &'a Binned<T>,
    rule: Rule<'a, T>,
    cell: [Vec3; 3],
    centres: Vec<Point<T>>,
    terms: Centres,
    waiting: usize,
    candidates: [Point<T>; ROUND],
    lanes: Lanes,
}

impl<'a, T: Real> Walker<'a, T> {
    pub fn new(binned: &'a Binned<T>, rule: Rule<'a, T>) -> Self {
        Self {
            binned,
            rule,
            cell: Default::default(),
            centres: Vec::with_capacity(TILE),
            terms: Centres::default(),
            waiting: 0,
            candidates: [Point::default(); ROUND],
            lanes: Lanes::EMPTY,
        }
    }

    pub fn tasks(binned: &Binned<T>) -> usize {
        binned.atoms.len().div_ceil(TASK)
    }

    /// Walks the tiles that start among the task's atoms.
    pub fn walk_task(&mut self, task: usize, sink: &mut impl Sink<T>) {
        let (start, end, buckets) = (task * TASK, (task + 1) * TASK, &self.binned.buckets);
        let skipped = buckets.partition_point(|bucket| bucket.atoms.end as usize <= start);
        for bucket in buckets[skipped..].iter().take_while(|b| (b.atoms.start as usize) < end) {
            let own_start = bucket.atoms.start as usize;
            let first_tile = own_start + start.saturating_sub(own_start).next_multiple_of(TILE);
            for first in (first_tile..end.min(bucket.atoms.end as usize)).step_by(TILE) {
                if self.walk_tile(bucket, first, sink).is_break() {
                    return;
                }
            }
        }
    }

    fn walk_tile(
        &mut self,
        bucket: &Bucket,
        first: usize,
        sink: &mut impl Sink<T>,
    ) -> ControlFlow<()> {
        let (binned, grid) = (self.binned, self.binned.grid(bucket));
        let home = &binned.atoms[first..bucket.atoms.end as usize];
        // Shifts are relative to the first centre's, so most are zero even far from the cell.
        let (origin, frame) = (home[0].position, home[0].wrap);
        self.cell = grid.cell;
        self.centres.clear();
        let centres = home.iter().take(TILE).filter(|atom| self.rule.is_centre(atom.index));
        self.centres.extend(centres.map(|atom| Point::new(atom, frame)));
        if self.centres.is_empty() {
            return ControlFlow::Continue(());
        }
        self.terms.load(self.centres.iter().map(|centre| {
            Local::new(origin, centre.position, centre.shift, &grid.cell, self.rule.per_cutoff)
        }));

        let earlier = |count: usize| u32::MAX >> (TILE - count.min(TILE));
        let all = earlier(self.centres.len());
        if self.rule.by_rows {
            self.offer(origin, &binned.atoms[bucket.range()], frame, |_| all, sink)?;
        } else {
            // In a half shell, a pair within the home bin belongs to its earlier atom.
            self.offer(origin, &home[1..], frame, |place| earlier(place + 1), sink)?;
        }
        for (bin, image) in grid.shell(bucket.bin, self.rule.by_rows) {
            self.offer(
                origin,
                binned.atoms_in(grid, bucket.system, bin),
                image + frame,
                |_| all,
                sink,
            )?;
        }
        self.judge(sink)?;
        sink.flush(&self.centres);
        ControlFlow::Continue(())
    }

    /// `allowed` gives the centres that may pair with the atom at each place in `atoms`.
    #[inline(always)]
    fn offer(
        &mut self,
        origin: Vec3<T>,
        atoms: &[Atom<T>],
        image: Shift,
        allowed: impl Fn(usize) -> u32,
        sink: &mut impl Sink<T>,
    ) -> ControlFlow<()> {
        let (mut done, per_cutoff) = (0, self.rule.per_cutoff);
        while done < atoms.len() {
            let (first, count) = (self.waiting, (ROUND - self.waiting).min(atoms.len() - done));
            for ((lane, atom), place) in (first..ROUND).zip(&atoms[done..done + count]).zip(done..)
            {
                let point = Point::new(atom, image);
                let local = Local::new(origin, point.position, point.shift, &self.cell, per_cutoff);
                self.lanes.set(lane, local, allowed(place));
                self.candidates[lane] = point;
            }
            (done, self.waiting) = (done + count, first + count);
            if self.waiting == ROUND {
                self.judge(sink)?;
            }
        }
        ControlFlow::Continue(())
    }

    fn judge(&mut self, sink: &mut impl Sink<T>) -> ControlFlow<()> {
        let count = std::mem::take(&mut self.waiting);
        let any_doubt = JUDGE(&self.terms, &mut self.lanes, count);
        let (cell, centres, candidates) =
            (&self.cell, &self.centres[..], &self.candidates[..count]);
        let (Lanes { masks, doubtful, .. }, mut retested) = (&mut self.lanes, 0);
        if any_doubt || self.rule.tests_each_pair {
            for at in (0..count).filter(|&at| doubtful[at] != 0 || self.rule.tests_each_pair) {
                retested += masks[at].count_ones() as usize;
                let listed = bits(masks[at])
                    .filter(|&k| self.rule.lists(&centres[k], &candidates[at], cell));
                masks[at] = listed.fold(0, |mask, k| mask | 1 << k);
            }
        }
        sink.add(&Round { cell, centres, candidates, hits: &masks[..count], retested })
    }
}
