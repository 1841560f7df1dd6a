//! Which bin an atom is in, and which bins surround it.

use super::lattice::{BIN_WIDTH, Grid, MAX_BINS};
use super::vector::{DIGIT_BITS, Shift, Vec3};
use crate::base::limits::MAX_CELLS_AWAY;

/// Three 21-bit coordinates, so bins compare lexicographically.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Bin(u64);

impl Bin {
    pub const PER_AXIS: i32 = MAX_BINS;

    #[inline(always)]
    pub fn new(coordinates: [i32; 3]) -> Self {
        Self(coordinates.into_iter().fold(0, |bits, along| bits << DIGIT_BITS | along as u64))
    }

    #[inline(always)]
    pub fn along(self, axis: usize) -> i32 {
        (self.0 >> ((2 - axis as u32) * DIGIT_BITS)) as i32 & (MAX_BINS - 1)
    }

    pub fn with(self, axis: usize, along: i32) -> Self {
        Self::new([0, 1, 2].map(|a| if a == axis { along } else { self.along(a) }))
    }

    #[inline(always)]
    pub fn bits(self) -> u64 {
        self.0
    }

    #[inline(always)]
    pub fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    /// Whether it is less than `span` bins on from `first`, along the last axis alone.
    #[inline(always)]
    pub fn is_in_line_with(self, first: Self, span: u64) -> bool {
        self.0 >> DIGIT_BITS == first.0 >> DIGIT_BITS && self.0.wrapping_sub(first.0) < span
    }
}

/// How many bins each axis has, and over how many a pair can reach. An axis that reaches further
/// than one bin has only one.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Mesh {
    pub bins: [i32; 3],
    reach: [i32; 3],
}

impl Mesh {
    #[inline(always)]
    pub fn is_one_bin(&self) -> bool {
        self.bins == [1; 3]
    }

    /// The images of bins around one bin, itself included.
    pub fn shell_size(&self) -> usize {
        self.reach.iter().map(|&reach| 2 * reach as usize + 1).product()
    }

    /// The bins within reach of `home` along `axis`, in order, each after its laps around the axis.
    #[inline(always)]
    pub fn beside(&self, axis: usize, home: i32) -> impl Iterator<Item = (i32, i32)> + use<> {
        let (bins, reach) = (self.bins[axis], self.reach[axis]);
        (home - reach..home + reach + 1).map(move |unwrapped| {
            let laps = unwrapped.min(0) + (unwrapped - bins + 1).max(0);
            (laps, unwrapped - laps * bins)
        })
    }

    /// The same for the bins from `first` to `last`, as the first and the last bin of each lap.
    #[inline(always)]
    pub fn around(
        &self,
        axis: usize,
        first: i32,
        last: i32,
    ) -> impl Iterator<Item = (i32, [i32; 2])> + Clone + use<> {
        let (bins, reach) = (self.bins[axis], self.reach[axis]);
        let (low, high) = (first - reach, last + reach);
        (low.min(0)..(high - bins + 1).max(0) + 1)
            .map(move |lap| (lap, [(low - lap * bins).max(0), (high - lap * bins).min(bins - 1)]))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Place {
    pub bin: Bin,
    /// `position - wrap @ cell` lies in the reduced cell.
    pub wrap: Shift,
}

/// Past 2³⁸ bins a coordinate loses its fraction, so bins follow its bit pattern and widen.
#[inline(always)]
fn unbounded_bin(coordinate: f64) -> i64 {
    const LINEAR_END: i64 = 1 << 38;
    if coordinate.abs() > LINEAR_END as f64 {
        let beyond = (coordinate.abs().to_bits() - (LINEAR_END as f64).to_bits()) >> 14;
        let bin = LINEAR_END + beyond as i64;
        if coordinate > 0.0 { bin } else { -bin - 1 }
    } else {
        floor(coordinate)
    }
}

/// For values well within the integers' range. `f64::floor` is a library call on plain x86-64.
#[inline(always)]
pub(super) fn floor(value: f64) -> i64 {
    let truncated = value as i64;
    truncated - i64::from(truncated as f64 > value)
}

impl Grid {
    /// `None` for an atom too far from the cell.
    #[inline]
    pub fn locate(&self, position: Vec3) -> Option<Place> {
        let (mut bin, mut wrap) = ([0; 3], Vec3::default());
        for (a, along) in bin.iter_mut().enumerate() {
            let coordinate = position.dot(self.to_grid[a]);
            *along = if self.periodic[a] {
                let is_near = coordinate.abs() <= f64::from(i32::MAX);
                let whole = is_near.then(|| floor(coordinate) as f64)?;
                wrap = wrap + self.unimodular[a] * whole;
                (((coordinate - whole) * f64::from(self.bins[a])) as i32).min(self.bins[a] - 1)
            } else {
                unbounded_bin(coordinate) as i32 & (MAX_BINS - 1)
            };
        }
        (wrap.max_abs() <= MAX_CELLS_AWAY).then(|| Place {
            bin: Bin::new(bin),
            wrap: Shift::pack(wrap.map(|times| times as i32)),
        })
    }

    pub fn mesh(&self) -> Mesh {
        Mesh { bins: self.bins, reach: self.reach }
    }

    /// All of space as one bin, which meets its own periodic images.
    pub fn one_bin(&self) -> Mesh {
        Mesh {
            bins: [1; 3],
            reach: [0, 1, 2].map(|a| if self.periodic[a] { self.reach[a] } else { 0 }),
        }
    }

    /// The shift that one lap around each axis adds.
    #[inline(always)]
    pub fn lap_shifts(&self) -> [Vec3<i32>; 3] {
        self.image.map(Shift::unpack)
    }

    /// What one lap around each axis adds to a position, and a length past which no sum of laps
    /// has a pair. `bin_width` is the cutoff that the grid was laid for, and `apart` bounds the
    /// distance between wrapped atoms, if that is known.
    #[inline(always)]
    pub fn laps_and_range(&self, bin_width: f64, apart: Option<f64>) -> ([Vec3; 3], f64) {
        let laps = self.unimodular.map(|steps| steps.times(&self.cell));
        // Wrapped atoms are less than a lap apart along each axis.
        let most: f64 = laps.map(Vec3::length).iter().sum();
        (laps, BIN_WIDTH * (bin_width + apart.map_or(most, |apart| apart.min(most))))
    }

    /// A bound on the terms of `S @ cell` for any image in a shell.
    pub fn image_terms(&self) -> f64 {
        let shift = Vec3(self.reach).map(f64::from).times(&self.unimodular.map(Vec3::abs));
        shift.times(&self.cell.map(Vec3::abs)).dot(Vec3([1.0; 3]))
    }

    pub fn is_periodic(&self, axis: usize) -> bool {
        self.periodic[axis]
    }

    /// True of an open axis, and of a periodic one that may be too long for bins a cutoff wide.
    #[inline(always)]
    pub fn has_most_bins(&self, axis: usize) -> bool {
        self.bins[axis] == MAX_BINS
    }

    /// Whether the bin at `position` may be wider than it need be, or come round an open axis to
    /// hold other places too. `bin_width` is the cutoff that the grid was laid for.
    #[inline(always)]
    pub fn is_vast_at(&self, position: Vec3, bin_width: f64) -> bool {
        let is_far = || position.0.iter().any(|x| x.abs() > f64::from(MAX_BINS / 4) * bin_width);
        (0..3).any(|a| self.has_most_bins(a) && (self.periodic[a] || is_far()))
    }

    /// The bin along `axis` if there were no most, and what that adds to the atom's wrap. A
    /// periodic axis is centred on the origin, where coordinates are the most precise.
    pub fn fine_bin(&self, axis: usize, position: Vec3, bin_width: f64) -> (i64, Shift) {
        let coordinate = position.dot(self.to_grid[axis]);
        if !self.periodic[axis] {
            return (unbounded_bin(coordinate), Shift::ZERO);
        }
        let bins = 1.0 / (BIN_WIDTH * (self.to_grid[axis] * bin_width).length());
        let nearest = coordinate.round();
        let further = (nearest - coordinate.floor()) as i32;
        (unbounded_bin((coordinate - nearest) * bins), self.image[axis] * further)
    }
}
