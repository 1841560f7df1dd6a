//! A cheap float32 test that settles nearly every candidate, and knows when it has not.
//!
//! It measures in cutoffs, from a tile's first centre. If no centre is further than `e` from there,
//! a distance near the cutoff is off by less than `2⁻²⁰ (e + 2)` from float32 rounding. Wrapping,
//! images and the exact formula add less than `2⁻¹⁸` of float64 rounding, while their terms stay
//! under 2²⁹ cutoffs. A coordinate with larger terms is made NaN, which is never sure.

mod candidates;
mod cloud;
mod kernels;
mod simd;
mod table;

use std::ops::Range;

pub(super) use self::candidates::Candidates;
pub(super) use self::cloud::Cloud;
pub(super) use self::table::Cursor;
use crate::geometry::{Grid, Vec3};

/// In cutoffs.
const TRUSTED_TERMS: f64 = (1 << 29) as f64;

/// What a tile's candidates are measured in, and the box outside which none is needed.
pub(super) struct Frame {
    origin: Vec3,
    /// NaN if the images are too far away to be trusted.
    cell: [Vec3; 3],
    per_cutoff: f32,
    middle: Vec3<f32>,
    half_size: Vec3<f32>,
    /// In cutoffs; infinite if a centre is not trusted.
    tolerance: f32,
    /// Rows are numbered by place, and not by atom.
    by_place: bool,
}

/// One centre's test. The distances are squared, and in cutoffs.
pub(super) struct Probe {
    at: Vec3<f32>,
    /// No pair is further than this.
    outer: f32,
    /// Everything strictly between these is a pair.
    sure: [f32; 2],
    /// The ranks that the row leaves out.
    skipped: Range<u32>,
}

impl Frame {
    /// `centres` are wrapped positions.
    pub fn new(
        centres: impl Iterator<Item = Vec3>,
        grid: &Grid,
        cutoff: f64,
        by_place: bool,
    ) -> Self {
        let mut centres = centres.peekable();
        let origin = centres.peek().copied().unwrap_or_default();
        let is_trusted = origin.max_abs() + grid.image_terms() <= TRUSTED_TERMS * cutoff;
        let mut frame = Self {
            origin,
            cell: if is_trusted { grid.cell } else { [Vec3([f64::NAN; 3]); 3] },
            per_cutoff: (1.0 / cutoff) as f32,
            middle: Vec3::default(),
            half_size: Vec3::default(),
            tolerance: f32::INFINITY,
            by_place,
        };
        let (mut low, mut high, mut is_finite) = ([0f32; 3], [0f32; 3], true);
        for at in centres.map(|centre| frame.local(centre)) {
            is_finite &= at.dot(at).is_finite();
            for (axis, x) in at.0.into_iter().enumerate() {
                low[axis] = if x < low[axis] { x } else { low[axis] };
                high[axis] = if x > high[axis] { x } else { high[axis] };
            }
        }
        if is_finite {
            let size = Vec3(high) - Vec3(low);
            (frame.middle, frame.half_size) = ((Vec3(high) + Vec3(low)) * 0.5, size * 0.5);
            frame.tolerance = (size.0.iter().sum::<f32>() + 8.0) / (1 << 20) as f32;
        }
        frame
    }

    #[inline(always)]
    fn local(&self, position: Vec3) -> Vec3<f32> {
        (position - self.origin).map(|x| x as f32) * self.per_cutoff
    }

    /// The point from which unshifted atoms look as their `image` does from the origin.
    #[inline(always)]
    fn origin_for(&self, image: Vec3<i32>) -> Vec3 {
        if image == Vec3::default() {
            return self.origin;
        }
        self.origin - image.map(f64::from).times(&self.cell)
    }

    #[inline(always)]
    fn outer(&self) -> f32 {
        (1.0 + self.tolerance) * (1.0 + self.tolerance)
    }

    /// In cutoffs: every distance in `sure` makes a pair, and none past `longest` does.
    #[inline(always)]
    pub fn probe(
        &self,
        centre: Vec3,
        sure: Range<f32>,
        longest: f32,
        skipped: Range<u32>,
    ) -> Probe {
        let outer = longest.min(1.0) + self.tolerance;
        let (start, end) = (sure.start + self.tolerance, sure.end - self.tolerance);
        let start = if sure.start > 0.0 { start * start } else { -1.0 };
        let end = if end > 0.0 { end * end } else { -1.0 };
        Probe { at: self.local(centre), outer: outer * outer, sure: [start, end], skipped }
    }

    /// Whether a square that the filter has measured is surely of a distance below `limit`, and
    /// whether it is surely not. Both are in cutoffs.
    #[inline(always)]
    pub fn compare(&self, square: f32, limit: f32) -> (bool, bool) {
        let (below, above) = (limit - self.tolerance, limit + self.tolerance);
        (square < below * below.abs(), square > above * above)
    }
}

/// Orders the images of atoms by row, and one atom's by the sign of the shift. So one comparison
/// with a centre's own rank tells itself, and the half list, from the rest.
#[inline(always)]
pub(super) fn rank(row: u32, image: Vec3<i32>) -> u32 {
    let [x, y, z] = image.map(i32::signum).0;
    4 * row + (1 + (4 * x + 2 * y + z).signum()) as u32
}
