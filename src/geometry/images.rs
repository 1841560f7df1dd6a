//! A cell's periodic images, for a search whose radius is not known ahead.

use super::bins::floor;
use super::lattice::{BIN_WIDTH, Basis, check_reach, only_periodic};
use super::vector::{Shift, Vec3};
use crate::base::FaultKind;
use crate::base::limits::MAX_CELLS_AWAY;

/// A checked and reduced cell. An open axis has zeros throughout.
pub(crate) struct Lattice {
    /// As given.
    pub cell: [Vec3; 3],
    /// The reduced cell is `steps @ cell`.
    steps: [Vec3; 3],
    /// Position to fraction of the reduced cell, and the lengths of these vectors.
    duals: [Vec3; 3],
    per_length: Vec3,
    /// The reduced cell's least height; infinite without a periodic axis.
    pub thickness: f64,
}

impl Lattice {
    pub fn new(cell: [Vec3; 3], periodic: [bool; 3], cutoff: f64) -> Result<Self, FaultKind> {
        let per_cutoff = 1.0 / cutoff;
        let basis = Basis::reduced(cell, periodic, per_cutoff)?;
        check_reach(Vec3([1.0; 3]), &basis.steps)?;
        let duals = only_periodic([0, 1, 2].map(|a| basis.dual(a) * per_cutoff), periodic);
        let (cell, per_length) = (only_periodic(cell, periodic), Vec3(duals).map(Vec3::length));
        let thickness = 1.0 / per_length.max_abs();
        Ok(Self { cell, steps: basis.steps, duals, per_length, thickness })
    }

    pub fn is_periodic(&self) -> bool {
        self.thickness.is_finite()
    }

    /// `position - wrap @ cell` lies in the reduced cell, centred on the origin, where coordinates
    /// are the most precise. `None` for an atom too far from the cell.
    #[inline]
    pub fn wrap(&self, position: Vec3) -> Option<Vec3<i32>> {
        if !self.is_periodic() {
            return Some(Vec3::default());
        }
        let fractions = self.fractions(position);
        let laps = |nudge: f64| fractions.map(|x| floor(x + nudge) as f64).times(&self.steps);
        let is_near = fractions.0.iter().all(|x| x.abs() <= f64::from(i32::MAX));
        (is_near && laps(0.0).max_abs() <= MAX_CELLS_AWAY).then(|| laps(0.5).map(|x| x as i32))
    }

    #[inline(always)]
    fn fractions(&self, position: Vec3) -> Vec3 {
        Vec3(self.duals).map(|dual| dual.dot(position))
    }

    /// A bound on the terms of `shift @ cell`, from which its rounding follows.
    #[inline(always)]
    pub fn terms(&self, shift: Vec3) -> f64 {
        shift.abs().times(&self.cell.map(Vec3::abs)).dot(Vec3([1.0; 3]))
    }

    /// The limit that a search of this radius would pass, if any.
    #[inline]
    pub fn check_radius(&self, radius: f64) -> Result<(), FaultKind> {
        let reach = self.per_length * (radius * BIN_WIDTH);
        if reach.max_abs() <= 1.0 {
            return Ok(());
        }
        check_reach(reach.map(|reach| reach.ceil().max(1.0)), &self.steps)
    }

    /// The largest radius within the limits, which is below `refused`.
    pub fn largest_radius(&self, refused: f64) -> f64 {
        let [mut low, mut high] = [0, refused.to_bits()];
        while high - low > 1 {
            let middle = low.midpoint(high);
            *if self.check_radius(f64::from_bits(middle)).is_ok() { &mut low } else { &mut high } =
                middle;
        }
        f64::from_bits(low)
    }

    /// The shifts of those images of the reduced cell that may come within `radius` of a wrapped
    /// position. The radius has passed [`check_radius`](Self::check_radius).
    #[inline(always)]
    pub fn images_near(&self, position: Vec3, radius: f64) -> impl Iterator<Item = Shift> {
        // The excess absorbs the rounding of wrapped positions and their fractions.
        let reach = self.per_length * radius + Vec3([0.5 * BIN_WIDTH; 3]);
        let middle = self.fractions(position);
        let [xs, ys, zs] = [0, 1, 2].map(|a| {
            let ends = [reach.0[a] - middle.0[a], reach.0[a] + middle.0[a]];
            -floor(ends[0]) as i32..floor(ends[1]) as i32 + 1
        });
        let [a, b, c] = self.steps.map(|steps| Shift::pack(steps.map(|times| times as i32)));
        xs.flat_map(move |x| {
            let zs = zs.clone();
            ys.clone().flat_map(move |y| zs.clone().map(move |z| a * x + b * y + c * z))
        })
    }
}
