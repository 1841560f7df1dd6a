//! Whether the pairs that were within `reach` still include all that are within the cutoff.
//!
//! Let `A` be the linear map that takes the earlier cell to the present one. An atom has strayed by
//! `u = now - then @ A - wrap @ cell`, for whichever `wrap` suits. A pair's delta is then its earlier
//! one times `A`, plus `u[j] - u[i]`. So a pair that was no candidate is still at least
//! `reach * s - 2 max |u|` long, where `s` is the least factor by which `A` stretches anything.

use super::vector::Vec3;

/// Further out a search decides, and applies its limit on distance.
const MAX_LAPS: f64 = (1 << 17) as f64;
/// The shifts that atoms within that can have.
const MAX_SHIFT: f64 = 8.0 * MAX_LAPS;
/// Above the rounding of a distance: relative to it, and to the coordinates.
const ROUNDING: [f64; 2] = [2e-6, 1e-12];
/// Past this growth in squared length, most candidates are a waste.
const MAX_GROWTH: f64 = 4.0;

/// A system's cell. The rows of open axes are zero, and those of periodic ones never are.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PeriodicRows(pub [Vec3; 3]);

impl PeriodicRows {
    pub fn new(cell: [Vec3; 3], periodic: [bool; 3]) -> Self {
        Self([0, 1, 2].map(|a| match periodic[a] {
            true if cell[a] == Vec3::default() => Vec3([f64::NAN; 3]),
            true => cell[a],
            false => Vec3::default(),
        }))
    }

    fn is_open(&self, axis: usize) -> bool {
        self.0[axis] == Vec3::default()
    }

    /// Each reads a vector's coefficient along one row. That of an open axis is zero.
    fn duals(&self) -> [Vec3; 3] {
        let products = |a: usize| Vec3(self.0.map(|row| row.dot(self.0[a])));
        let gram = [0, 1, 2].map(|a| if self.is_open(a) { Vec3::AXES[a] } else { products(a) });
        let per_volume = 1.0 / gram[0].dot(gram[1].cross(gram[2]));
        [0, 1, 2].map(|a| (gram[(a + 1) % 3].cross(gram[(a + 2) % 3]) * per_volume).times(&self.0))
    }
}

/// How one system's cell has changed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Strain {
    now: PeriodicRows,
    duals: [Vec3; 3],
    /// The rows of `A`, less the identity.
    change: [Vec3; 3],
    /// How far an atom may stray. Negative or NaN if the cell alone has changed too much.
    leeway: f64,
    /// Bounds on the factors by which `A` stretches a distance, with its rounding.
    stretch: [f64; 2],
    /// What `A` may miss of a pair's delta.
    error: f64,
}

impl Strain {
    pub fn new(then: &PeriodicRows, now: PeriodicRows, cutoff: f64, reach: f64) -> Self {
        let (duals, moved) = (then.duals(), [0, 1, 2].map(|a| now.0[a] - then.0[a]));
        let change = [0, 1, 2].map(|k| Vec3(duals.map(|dual| dual.0[k])).times(&moved));
        let map = [0, 1, 2].map(|k| Vec3::AXES[k] + change[k]);
        let sum = |row: Vec3| row.abs().0.iter().sum::<f64>();
        // Gershgorin's discs bound the squared factors. `error` is what `A` misses of the new cell.
        let (mut least, mut most, mut error, mut holds) = (f64::INFINITY, 0.0f64, 0.0, true);
        for a in 0..3 {
            let products = Vec3(map.map(|row| row.dot(map[a])));
            (least, most) =
                (least.min(2.0 * products.0[a] - sum(products)), most.max(sum(products)));
            error += MAX_SHIFT * sum(then.0[a].times(&change) - moved[a]);
            holds &= sum(products) <= MAX_GROWTH && then.is_open(a) == now.is_open(a);
        }
        let stretch = [least.sqrt() * (1.0 - ROUNDING[0]), most.sqrt() * (1.0 + ROUNDING[0])];
        let leeway = if holds { (reach * stretch[0] - cutoff - error) / 2.0 } else { -1.0 };
        Self { now, duals, change, leeway, stretch, error }
    }

    /// The lattice vectors by which an atom has been wrapped, and how far it has strayed, unless
    /// that is too far.
    #[inline(always)]
    pub fn follow(&self, then: Vec3, now: Vec3) -> Option<(Vec3<i32>, f64)> {
        let fractions = |vector: Vec3| Vec3(self.duals.map(|dual| dual.dot(vector)));
        let rounding = ROUNDING[1] * (then.max_abs() + now.max_abs());
        let near = |by: Vec3| Some(by.length() + rounding).filter(|&far| far <= self.leeway);
        let (strayed, laps) = ((now - then) - then.times(&self.change), fractions(then).max_abs());
        let (wrap, far) = near(strayed).map(|far| (Vec3::default(), far)).or_else(|| {
            let wrap = fractions(strayed).map(f64::round);
            Some((wrap, near(strayed - wrap.times(&self.now.0))?))
        })?;
        (laps + wrap.max_abs() <= MAX_LAPS).then(|| (wrap.map(|times| times as i32), far))
    }

    /// If neither atom has strayed further, a pair whose earlier distance was below the first of
    /// these is within the cutoff, and one above the second is not.
    #[inline(always)]
    pub fn doubtful(&self, cutoff: f64, strayed: f64) -> [f64; 2] {
        let doubt = 2.0 * strayed + self.error;
        [(cutoff - doubt) / self.stretch[1], (cutoff + doubt) / self.stretch[0]]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn strain(cell: [[f64; 3]; 3], periodic: [bool; 3]) -> Strain {
        let then = PeriodicRows::new(Vec3::AXES.map(|axis| axis * 10.0), [true, true, false]);
        Strain::new(&then, PeriodicRows::new(cell.map(Vec3), periodic), 4.0, 5.0)
    }

    #[test]
    fn only_shrinking_uses_up_the_skin() {
        let leeway = |x, y| strain([x, y, [f64::NAN; 3]], [true, true, false]).leeway;
        assert!((leeway([10.0, 0.0, 0.0], [0.0, 10.0, 0.0]) - 0.5).abs() < 1e-4);
        assert!((leeway([6.0, 8.0, 0.0], [-8.0, 6.0, 0.0]) - 0.5).abs() < 1e-4);
        assert!((leeway([9.0, 0.0, 0.0], [0.0, 12.0, 0.0]) - 0.25).abs() < 1e-4);
    }

    #[test]
    fn nothing_holds_once_an_axis_has_become_periodic() {
        for height in [0.0, 1e-12, 10.0] {
            let now = strain([[10.0, 0.0, 0.0], [0.0, 10.0, 0.0], [0.0, 0.0, height]], [true; 3]);
            assert_eq!(now.follow(Vec3::default(), Vec3::default()), None);
        }
    }
}
