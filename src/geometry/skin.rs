//! Whether bins that were laid out for a wider cutoff still serve.
//!
//! The grid keeps its integer structure and is stretched onto the present cell. Along each axis a
//! pair then spans at most `needed` bins, while the shell reaches `reach`. If no atom has left its
//! bin by more than half the difference, every pair still lies within a shell. An atom may have
//! been wrapped meanwhile, so it is measured from the nearest image of its bin.

use super::bins::Bin;
use super::lattice::{BIN_WIDTH, Basis, Grid};
use super::vector::{Shift, Vec3};

/// Further out, a fresh binning decides, and applies the limit on distance.
const MAX_KEPT_LAPS: f64 = (1 << 17) as f64;

impl Grid {
    /// This grid on the cell of `fresh`, which was laid for `bin_width`. `None` if it would lose
    /// pairs, or be much slower than `fresh`.
    pub fn refit(&self, fresh: &Self, cutoff: f64, bin_width: f64) -> Option<Self> {
        if self.periodic != fresh.periodic {
            return None;
        }
        let rows = self.unimodular.map(|steps| steps.times(&fresh.cell) * (1.0 / bin_width));
        let mut basis = Basis { rows, steps: self.unimodular, periodic: self.periodic };
        basis.complete();
        let mut grid = Self { cell: fresh.cell, ..self.clone() };
        let holds = (0..3).all(|a| {
            let width = if self.periodic[a] { bin_width } else { bin_width * BIN_WIDTH };
            grid.to_grid[a] = basis.dual(a) * (1.0 / width);
            let needed = BIN_WIDTH * cutoff * grid.to_grid[a].length() * self.bins_per_unit(a);
            grid.leeway[a] = (f64::from(self.reach[a]) - needed) / 2.0;
            grid.leeway[a] >= 0.0
                && fresh.bins[a] <= 2 * self.bins[a]
                && 2 * fresh.reach[a] >= self.reach[a]
        });
        holds.then_some(grid)
    }

    fn bins_per_unit(&self, axis: usize) -> f64 {
        if self.periodic[axis] { self.bins[axis].into() } else { 1.0 }
    }

    /// The wrap that keeps an atom in `bin`, unless it has strayed too far.
    pub fn follow(&self, bin: Bin, position: Vec3) -> Option<Shift> {
        let mut wrap = Vec3::default();
        let holds = (0..3).all(|a| {
            let (along, bins) =
                (position.dot(self.to_grid[a]) * self.bins_per_unit(a), f64::from(self.bins[a]));
            let from_middle = along - (f64::from(bin.along(a)) + 0.5);
            let laps =
                if from_middle.abs() < 0.5 * bins { 0.0 } else { (from_middle / bins).round() };
            wrap = wrap + self.unimodular[a] * laps;
            (from_middle - laps * bins).abs() <= 0.5 + self.leeway[a] && laps.abs() <= MAX_KEPT_LAPS
        });
        (holds && wrap.max_abs() <= MAX_KEPT_LAPS)
            .then(|| Shift::pack(wrap.map(|times| times as i32)))
    }
}
