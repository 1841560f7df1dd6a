//! What makes a pair.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::filter::{Frame, Probe, rank};
use super::selection::{RowSelection, Selection};
use super::tiles::Centre;
use crate::base::{Fault, Result};
use crate::geometry::{Real, Shift, Vec3, is_minimum_image, pair_delta};
use crate::request::{Format, Request, host_rows};

pub(super) struct Rule<'a, T> {
    pub selection: Selection<'a>,
    threshold: T,
    pub min_cutoff: T,
    minimum_image: Option<f64>,
    /// The distances, in cutoffs, that only the selection can refuse. They skip
    /// [`distance`](Self::distance), so an option that is tested there must narrow this too.
    sure: Range<f32>,
    centers: Option<&'a [u8]>,
    /// `i` and `j` count the same atoms.
    is_one_set: bool,
    self_pairs: bool,
    pub full: bool,
    pub cutoff: f64,
    /// The list is in `(i, j, S)` order. Otherwise each pair is met from one end only, so the
    /// rule must be symmetric and every atom a centre.
    pub sorted: bool,
}

impl<'a, T: Real> Rule<'a, T> {
    pub fn new(request: &'a Request) -> Result<Result<Self, Fault>> {
        let (options, inputs) = (&request.options, &request.inputs);
        // The least positive start still leaves coincident atoms to the exact test.
        let start = ((options.min_cutoff / options.cutoff) as f32).max(f32::MIN_POSITIVE);
        let start = if options.min_cutoff > 0.0 { start } else { 0.0 };
        Ok(Ok(Self {
            selection: sound!(Selection::new(request)),
            sure: start..if request.minimum_image.is_some() { 0.0 } else { 1.0 },
            threshold: request.threshold(),
            min_cutoff: T::of(options.min_cutoff),
            minimum_image: request.minimum_image,
            // SAFETY: a request's centers are contiguous bool, one for each atom.
            centers: inputs.centers.as_ref().map(|mask| unsafe { host_rows(mask, request.atoms) }),
            is_one_set: request.queries.is_none(),
            self_pairs: options.self_pairs,
            cutoff: options.cutoff,
            full: options.full,
            sorted: request.format != Format::Unordered,
        }))
    }

    #[inline(always)]
    pub fn is_centre(&self, atom: u32) -> bool {
        self.centers.is_none_or(|mask| mask[atom as usize] != 0)
    }

    #[inline(always)]
    pub fn is_self_pair(&self, centre: u32, other: u32, shift: Shift) -> bool {
        (centre == other) & (shift == Shift::ZERO) & self.is_one_set
    }

    /// That of an atom's pair with itself, if it is listed.
    #[inline(always)]
    pub fn own_distance(&self) -> Option<T> {
        self.self_pairs.then(T::default)
    }

    /// Whether each centre has a pair with itself that the walk does not meet.
    #[inline(always)]
    pub fn has_unmet_pair(&self) -> bool {
        self.self_pairs && !self.sorted
    }

    /// Whether [`admits_plainly`](Self::admits_plainly) is all that decides.
    #[inline(always)]
    pub fn is_plain(&self) -> bool {
        self.selection.is_empty() && self.minimum_image.is_none()
    }

    /// Has no branch that is hard to predict.
    #[inline(always)]
    pub fn admits_plainly(&self, square: T, is_self_pair: bool) -> bool {
        select_unpredictable(is_self_pair, self.self_pairs, self.admits(square))
    }

    #[inline(always)]
    pub fn admits(&self, square: T) -> bool {
        (square < self.threshold) & (square.sqrt() >= self.min_cutoff)
    }

    /// The filter's test for this centre.
    #[inline(always)]
    pub fn probe(&self, frame: &Frame, centre: &Centre<T>) -> Probe {
        let own = rank(centre.row as u32, Vec3::default());
        let first_skipped = if self.sorted && self.full { own } else { 0 };
        let skips_own = self.is_one_set && !(self.sorted && self.self_pairs);
        frame.probe(centre.wrapped, self.sure.clone(), first_skipped..own + u32::from(skips_own))
    }

    /// The exact test, for any pair but an atom's with itself.
    #[inline(always)]
    pub fn distance(
        &self,
        row: &RowSelection,
        [from, to]: [Vec3<T>; 2],
        (other, shift): (u32, Shift),
        cell: &[Vec3; 3],
    ) -> Option<T> {
        if row.names(other, shift) {
            return None;
        }
        let delta = pair_delta(from, to, shift, cell);
        let (square, distance) = (delta.dot(delta), delta.dot(delta).sqrt());
        let is_listed = self.admits(square)
            && distance < T::of(row.limit(other))
            && self
                .minimum_image
                .is_none_or(|reach| is_minimum_image(to - from, shift, cell, reach));
        is_listed.then_some(distance)
    }
}
