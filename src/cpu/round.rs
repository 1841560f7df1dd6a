//! Which of a tile's candidates each of its centres pairs with.

use super::binning::{Atom, Binned, Run};
use super::filter::{Candidates, Frame, Probe};
use super::rule::Rule;
use super::selection::RowSelection;
use super::tiles::Centre;
use crate::base::Result;
use crate::geometry::{Real, Shift, Vec3};

/// A tile's centres, and their candidates or the next of them, one to a lane.
pub(super) struct Round<'a, 'b, T> {
    pub centres: &'b [Centre<T>],
    pub cell: [Vec3; 3],
    pub is_first: bool,
    pub is_last: bool,
    /// It is the only one, and in `(j, S)` order.
    pub is_sorted: bool,
    pub rule: &'a Rule<'a, T>,
    pub points: &'a Binned<T>,
    pub runs: &'b [Run],
    pub frame: &'b Frame,
    pub candidates: &'b Candidates,
    /// Each lane's place, and the number of its run.
    pub sources: [&'b [u32]; 2],
}

/// The lanes that a centre pairs with.
pub(super) struct Hits<'a> {
    pub lanes: &'a [u32],
    /// How many there were before any selection.
    pub examined: usize,
}

/// Moves the lanes to keep to the front, and returns them.
#[inline(always)]
fn retain(lanes: &mut [u32], keeps: impl Fn(u32) -> bool) -> &mut [u32] {
    let mut kept = 0;
    for at in 0..lanes.len() {
        let lane = lanes[at];
        lanes[kept] = lane;
        kept += usize::from(keeps(lane));
    }
    &mut lanes[..kept]
}

impl<'a, T: Real> Round<'a, '_, T> {
    pub fn lanes(&self) -> usize {
        self.sources[0].len()
    }

    /// A lane's atom, and its shift as seen from a centre with this wrap.
    #[inline(always)]
    pub fn candidate(&self, lane: u32, wrap: Vec3<i32>) -> (&'a Atom<T>, Vec3<i32>) {
        let atom = &self.points.atoms[self.sources[0][lane as usize] as usize];
        (atom, self.runs[self.sources[1][lane as usize] as usize].image + wrap - atom.wrap)
    }

    #[inline(always)]
    fn atom(&self, lane: u32) -> u32 {
        self.points.cloud.atom(self.sources[0][lane as usize])
    }

    /// The number of the centre's hits, if the filter alone can tell.
    #[inline(always)]
    pub fn quick_count(&self, centre: &Centre<T>) -> Option<usize> {
        if self.rule.selection.names_pairs() {
            return None;
        }
        self.candidates.count_pairs(&self.rule.probe(self.frame, centre))
    }

    #[inline(always)]
    pub fn hits<'b>(&self, centre: &Centre<T>, buffer: &'b mut Vec<u32>) -> Result<Hits<'b>> {
        let probe = self.rule.probe(self.frame, centre);
        let (mut lanes, is_sure) = self.candidates.list(&probe, buffer)?;
        let examined = lanes.len();
        if !is_sure {
            lanes = self.keep_by_distance(&centre.atom, &probe, lanes);
        }
        if self.rule.selection.names_pairs() {
            lanes = self.keep_unnamed(&centre.atom, lanes);
        }
        Ok(Hits { lanes, examined })
    }

    /// Holds each pair to its own limit, and leaves only the closest calls to the exact test.
    #[inline(never)]
    fn keep_by_distance<'b>(
        &self,
        centre: &Atom<T>,
        probe: &Probe,
        lanes: &'b mut [u32],
    ) -> &'b mut [u32] {
        let (rule, square_of) = (self.rule, self.candidates.squares(probe));
        let (row, least, most) = (rule.selection.row(centre.index), rule.sure.start, rule.sure.end);
        // The filter cannot tell that a pair fails a test that trusts no distance.
        let is_all_exact = most == 0.0;
        retain(lanes, |lane| {
            let (square, atom) = (square_of(lane), self.atom(lane));
            let limit = (row.limit(atom) * rule.per_cutoff) as f32;
            let limit = if limit < most { limit } else { most };
            let (is_within, is_beyond) = self.frame.compare(square, limit);
            let is_past_least = (least == 0.0) | self.frame.compare(square, least).1;
            let is_settled = ((is_within & is_past_least) | is_beyond) & !is_all_exact;
            if is_settled & (atom != centre.index) {
                is_within
            } else {
                self.lists(&row, centre, lane)
            }
        })
    }

    /// The exact test. An atom's pair with itself passes, as the probe has not skipped it.
    #[inline(never)]
    fn lists(&self, row: &RowSelection, centre: &Atom<T>, lane: u32) -> bool {
        let (other, shift) = self.candidate(lane, centre.wrap);
        let (ends, shift) = ([centre.position, other.position], Shift::pack(shift));
        self.rule.is_self_pair(centre.index, other.index, shift)
            || self.rule.distance(row, ends, (other.index, shift), &self.cell).is_some()
    }

    /// Leaves out the pairs that groups and exclusions name.
    #[inline(never)]
    fn keep_unnamed<'b>(&self, centre: &Atom<T>, mut lanes: &'b mut [u32]) -> &'b mut [u32] {
        let row = self.rule.selection.row(centre.index);
        let shift = |lane| Shift::pack(self.candidate(lane, centre.wrap).1);
        let is_self = |lane, atom| atom == centre.index && shift(lane) == Shift::ZERO;
        if row.has_group() {
            lanes = retain(lanes, |lane| {
                let atom = self.atom(lane);
                is_self(lane, atom) | !row.shares_group(atom)
            });
        }
        if let Some(excluded) = row.excluded {
            let sieve = excluded.sieve();
            lanes = retain(lanes, |lane| {
                let atom = self.atom(lane);
                !sieve.may_have(atom) || !excluded.has(atom, shift(lane)) || is_self(lane, atom)
            });
        }
        lanes
    }
}
