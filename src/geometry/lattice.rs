//! Checks a cell and lays a grid of bins over it.
//!
//! The cell is first reduced, so that an unreduced one costs no more than its lattice's best
//! basis. Each periodic axis is then cut into bins at least a cutoff thick; an axis thinner than
//! that has one bin, and reaches over several images. An open axis is a ring of 2²¹ bins with no
//! shift at its seam, so no bounding box is needed and a stray atom costs nothing.

use super::vector::{DIGIT_BITS, Shift, Vec3};
use crate::base::FaultKind;
use crate::base::limits::{MAX_CELL_LENGTH, MAX_IMAGE_SHIFT, MAX_IMAGES};

pub(super) const MAX_BINS: i32 = 1 << DIGIT_BITS;
/// In cutoffs. The excess absorbs the rounding of bin coordinates.
pub(super) const BIN_WIDTH: f64 = 1.0 + 1.0 / 4096.0;
/// Relative to the product of the rows' lengths.
const SINGULAR_VOLUME: f64 = 1e-14;
const MAX_REDUCTION_ROUNDS: usize = 64;
/// Each axis with the two that follow it.
const CYCLES: [[usize; 3]; 3] = [[0, 1, 2], [1, 2, 0], [2, 0, 1]];

#[derive(Clone, Debug, Default)]
pub(crate) struct Grid {
    /// As given, with non-periodic rows zeroed.
    pub cell: [Vec3; 3],
    /// Position to fraction of the reduced cell, or to bins along an open axis.
    pub(super) to_grid: [Vec3; 3],
    /// The reduced cell is `unimodular @ cell`.
    pub(super) unimodular: [Vec3; 3],
    /// The rows of `unimodular`, packed.
    pub(super) image: [Shift; 3],
    /// How many bins an atom may stray from a kept bin.
    pub(super) leeway: [f64; 3],
    pub(super) bins: [i32; 3],
    pub(super) reach: [i32; 3],
    pub(super) periodic: [bool; 3],
}

impl Grid {
    pub fn new(cell: [Vec3; 3], periodic: [bool; 3], cutoff: f64) -> Result<Self, FaultKind> {
        let per_cutoff = 1.0 / cutoff;
        let basis = Basis::reduced(cell, periodic, per_cutoff)?;
        Self::over(only_periodic(cell, periodic), &basis, per_cutoff)
    }

    /// The bins and the reach along each axis, then the unimodular matrix.
    pub fn table(&self) -> [[i32; 3]; 5] {
        let [a, b, c] = self.unimodular.map(|steps| steps.map(|times| times as i32).0);
        [self.bins, self.reach, a, b, c]
    }

    fn over(cell: [Vec3; 3], basis: &Basis, per_cutoff: f64) -> Result<Self, FaultKind> {
        let Basis { steps, periodic, .. } = *basis;
        let mut grid = Self { cell, periodic, unimodular: steps, ..Self::default() };
        let mut reach = Vec3([1.0; 3]);
        for (a, &is_periodic) in periodic.iter().enumerate() {
            let dual = basis.dual(a);
            if is_periodic {
                let bin_fraction = BIN_WIDTH * dual.length();
                grid.bins[a] = ((1.0 / bin_fraction) as i32).clamp(1, MAX_BINS);
                grid.to_grid[a] = dual * per_cutoff;
                reach.0[a] = bin_fraction.ceil();
            } else {
                grid.bins[a] = MAX_BINS;
                grid.to_grid[a] = dual * (per_cutoff * (1.0 / BIN_WIDTH));
            }
        }
        check_reach(reach, &steps)?;
        grid.reach = reach.map(|reach| reach as i32).0;
        grid.image = steps.map(|step| Shift::pack(step.map(|times| times as i32)));
        Ok(grid)
    }
}

pub(super) fn only_periodic(rows: [Vec3; 3], periodic: [bool; 3]) -> [Vec3; 3] {
    [0, 1, 2].map(|a| if periodic[a] { rows[a] } else { Vec3::default() })
}

/// Holds the images within `reach` along each reduced axis to the stated limits.
pub(super) fn check_reach(reach: Vec3, steps: &[Vec3; 3]) -> Result<(), FaultKind> {
    let images: f64 = reach.0.iter().map(|reach| 2.0 * reach + 1.0).product();
    if images.is_nan() || images > MAX_IMAGES || reach.max_abs() > MAX_IMAGE_SHIFT {
        return Err(FaultKind::TooManyImages);
    }
    if reach.times(&steps.map(Vec3::abs)).max_abs() > MAX_IMAGE_SHIFT {
        return Err(FaultKind::CellTooSkewed);
    }
    Ok(())
}

/// A basis in units of the cutoff, with the integer steps that led to it from the cell.
pub(super) struct Basis {
    pub rows: [Vec3; 3],
    pub steps: [Vec3; 3],
    pub periodic: [bool; 3],
}

impl Basis {
    /// Checks the cell, reduces it, and gives its open axes rows.
    pub fn reduced(
        cell: [Vec3; 3],
        periodic: [bool; 3],
        per_cutoff: f64,
    ) -> Result<Self, FaultKind> {
        let any_row = |test: &dyn Fn(Vec3) -> bool| (0..3).any(|a| periodic[a] && test(cell[a]));
        if any_row(&|row| !row.is_finite() || row.max_abs() == 0.0) {
            return Err(FaultKind::InvalidCell);
        }
        if any_row(&|row| row.max_abs() * per_cutoff > MAX_CELL_LENGTH) {
            return Err(FaultKind::CellTooLarge);
        }
        if any_row(&|row| row.max_abs() * per_cutoff < 1.0 / MAX_CELL_LENGTH) {
            return Err(FaultKind::TooManyImages);
        }
        let rows = only_periodic(cell, periodic).map(|row| row * per_cutoff);
        let mut basis = Self { rows, steps: only_periodic(Vec3::AXES, periodic), periodic };
        if basis.is_singular() {
            return Err(FaultKind::InvalidCell);
        }
        basis.reduce();
        basis.complete();
        Ok(basis)
    }

    /// Reads a vector's coefficient along row `a`.
    pub fn dual(&self, a: usize) -> Vec3 {
        let rows = &self.rows;
        rows[(a + 1) % 3].cross(rows[(a + 2) % 3]) * (1.0 / rows[0].dot(rows[1].cross(rows[2])))
    }

    fn rank(&self) -> usize {
        self.periodic.iter().filter(|&&periodic| periodic).count()
    }

    fn is_singular(&self) -> bool {
        let [a, b, c] = self.rows;
        let volume = match self.rank() {
            2 => (a.cross(b) + b.cross(c) + c.cross(a)).length(),
            3 => a.dot(b.cross(c)).abs(),
            _ => return false,
        };
        let lengths = (0..3).filter(|&a| self.periodic[a]).map(|a| self.rows[a].length());
        volume <= SINGULAR_VOLUME * lengths.product::<f64>()
    }

    /// The margins over one half and under one keep ties, as in a hexagonal cell, from cycling.
    fn reduce(&mut self) {
        for _ in 0..MAX_REDUCTION_ROUNDS {
            let mut changed = false;
            for [a, b, c] in CYCLES {
                changed |= self.shorten_by_one(a, b);
                changed |= self.shorten_by_one(a, c);
            }
            if !changed && !CYCLES.into_iter().any(|axes| self.shorten_by_two(axes)) {
                return;
            }
        }
    }

    fn shorten_by_one(&mut self, a: usize, b: usize) -> bool {
        let (overlap, length) = (self.rows[a].dot(self.rows[b]), self.rows[b].dot(self.rows[b]));
        let shortens = overlap.abs() > 0.51 * length;
        if shortens {
            self.subtract(a, b, (overlap / length).round());
        }
        shortens
    }

    /// Three rows can be nearly coplanar although no two are nearly parallel.
    fn shorten_by_two(&mut self, [a, b, c]: [usize; 3]) -> bool {
        let rows = self.rows;
        let [aa, bb, cc, ab, ac, bc] =
            [(a, a), (b, b), (c, c), (a, b), (a, c), (b, c)].map(|(u, v)| rows[u].dot(rows[v]));
        let (along_b, along_c, area) = (ab * cc - ac * bc, ac * bb - ab * bc, bb * cc - bc * bc);
        let (times_b, times_c) = ((along_b / area).round(), (along_c / area).round());
        let shorter = rows[a] - rows[b] * times_b - rows[c] * times_c;
        let shortens =
            along_b.abs().max(along_c.abs()) > 0.51 * area && shorter.dot(shorter) < 0.98 * aa;
        if shortens {
            self.subtract(a, b, times_b);
            self.subtract(a, c, times_c);
        }
        shortens
    }

    fn subtract(&mut self, from: usize, row: usize, times: f64) {
        self.rows[from] = self.rows[from] - self.rows[row] * times;
        self.steps[from] = self.steps[from] - self.steps[row] * times;
    }

    /// Gives open axes unit rows, at right angles to all others.
    pub fn complete(&mut self) {
        let (rank, rows) = (self.rank(), &mut self.rows);
        for [a, b, c] in CYCLES {
            match (rank, self.periodic[a]) {
                (0, _) => rows[a] = Vec3::AXES[a],
                (1, true) => {
                    let [x, y, z] = rows[a].abs().0;
                    let least = if x <= y && x <= z { 0 } else { 2 - usize::from(y <= z) };
                    rows[b] = rows[a].cross(Vec3::AXES[least]).unit();
                    rows[c] = rows[a].cross(rows[b]).unit();
                }
                (2, false) => rows[a] = rows[b].cross(rows[c]).unit(),
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unreduced_cell_gets_the_bins_of_its_reduced_form() {
        let skewed = [[20.0, 0.0, 0.0], [140.0, 20.0, 0.0], [-60.0, 100.0, 20.0]].map(Vec3);
        let grid = Grid::new(skewed, [true; 3], 3.0).unwrap();
        assert_eq!((grid.bins, grid.reach), ([6; 3], [1; 3]));
    }

    #[test]
    fn nearly_coplanar_rows_are_reduced() {
        let rows = [[40.0, 0.0, 1.0], [-20.0, 34.6, 1.0], [-20.0, -34.6, 1.0]].map(Vec3);
        assert_eq!(Grid::new(rows, [true; 3], 2.5).unwrap().reach, [1; 3]);
    }
}
