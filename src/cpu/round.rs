//! Which of a tile's candidates each of its centres pairs with.

use super::binning::{Atom, Binned, Run};
use super::filter::{Candidates, Frame, Lanes, WIDEST};
use super::marks::Marks;
use super::rule::Rule;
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
    /// Set when there is a selection.
    pub marks: Option<&'b Marks<'a>>,
    /// Each lane's place, and the number of its run.
    pub sources: [&'b [u32]; 2],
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

    /// The number of the centre's pairs, and of the candidates examined for them.
    #[inline(always)]
    pub fn count(&self, centre: &Centre<T>, lanes: &mut Lanes) -> Result<(usize, usize)> {
        let (sure, _, doubts) = self.sift::<false>(centre, lanes)?;
        let mut pairs = sure;
        if !doubts.is_empty() {
            self.settle(&centre.atom, doubts, &mut |_| pairs += 1);
        }
        // What the filter refuses takes time too, though far less.
        Ok((pairs, (sure + doubts.len()).max(self.lanes() / WIDEST)))
    }

    /// The lanes that the centre pairs with, in order.
    #[inline(always)]
    pub fn hits<'b>(&self, centre: &Centre<T>, lanes: &'b mut Lanes) -> Result<&'b [u32]> {
        let (sure, hits, doubts) = self.sift::<true>(centre, lanes)?;
        let mut pairs = sure;
        if !doubts.is_empty() {
            self.settle(&centre.atom, doubts, &mut |lane| {
                hits[pairs] = lane;
                pairs += 1;
            });
            merge_tail(&mut hits[..pairs], sure);
        }
        Ok(&hits[..pairs])
    }

    #[inline(always)]
    fn sift<'b, const LIST: bool>(
        &self,
        centre: &Centre<T>,
        lanes: &'b mut Lanes,
    ) -> Result<(usize, &'b mut [u32], &'b [u32])> {
        let tests = self.marks.map(|marks| marks.tests(centre.atom.index));
        self.candidates.sift::<LIST>(&self.rule.probe(self.frame, centre), tests.as_ref(), lanes)
    }

    /// Hands on the lanes that pass the exact test. An atom's pair with itself does, as the probe
    /// has not skipped it.
    #[inline(never)]
    fn settle(&self, centre: &Atom<T>, doubts: &[u32], keep: &mut dyn FnMut(u32)) {
        let (rule, row) = (self.rule, self.rule.selection.row(centre.index));
        for &lane in doubts {
            let (other, shift) = self.candidate(lane, centre.wrap);
            let (ends, shift) = ([centre.position, other.position], Shift::pack(shift));
            if rule.is_self_pair(centre.index, other.index, shift)
                || rule.distance(&row, ends, (other.index, shift), &self.cell).is_some()
            {
                keep(lane);
            }
        }
    }
}

/// Sorts lanes that are in order both before `tail` and from there on.
#[inline(never)]
fn merge_tail(lanes: &mut [u32], tail: usize) {
    const FEW: usize = 8;
    if lanes.len() - tail > FEW {
        return lanes.sort_unstable();
    }
    for at in tail..lanes.len() {
        let place = lanes[..at].partition_point(|&lane| lane < lanes[at]);
        lanes[place..=at].rotate_right(1);
    }
}
