//! Which bin an atom is in, and which bins surround it.

use super::lattice::{Grid, MAX_BINS};
use super::vector::{Shift, Vec3};
use crate::base::limits::MAX_CELLS_AWAY;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Bin(pub [i32; 3]);

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Place {
    pub bin: Bin,
    /// `position - wrap @ cell` lies in the reduced cell.
    pub wrap: Shift,
}

/// Past 2³⁸ bins a coordinate loses its fraction, so bins follow its bit pattern and widen.
fn open_axis_bin(coordinate: f64) -> i32 {
    const LINEAR_END: f64 = (1u64 << 38) as f64;
    let bin = if coordinate.abs() > LINEAR_END {
        let beyond = ((coordinate.abs().to_bits() - LINEAR_END.to_bits()) >> 14) as i64;
        if coordinate > 0.0 { beyond } else { -beyond - 1 }
    } else {
        coordinate.floor() as i64
    };
    bin as i32 & (MAX_BINS - 1)
}

impl Grid {
    /// `None` for an atom too far from the cell.
    pub fn locate(&self, position: Vec3) -> Option<Place> {
        let (mut bin, mut wrap) = (Bin::default(), Vec3::default());
        for a in 0..3 {
            let coordinate = position.dot(self.to_grid[a]);
            bin.0[a] = if self.periodic[a] {
                let whole = Some(coordinate.floor()).filter(|w| w.abs() <= f64::from(i32::MAX))?;
                wrap = wrap + self.unimodular[a] * whole;
                (((coordinate - whole) * f64::from(self.bins[a])) as i32).min(self.bins[a] - 1)
            } else {
                open_axis_bin(coordinate)
            };
        }
        (wrap.max_abs() <= MAX_CELLS_AWAY)
            .then(|| Place { bin, wrap: Shift::pack(wrap.map(|times| times as i32)) })
    }

    /// A slot in a table of `size` slots, a power of two. Bins may share one. Rows of bins stay
    /// adjacent, for the cache.
    pub fn table_slot(&self, bin: Bin, system: Option<i64>, size: usize) -> usize {
        let [x, y, z] = bin.0.map(|along| along as usize);
        let [width, depth, height] = self.bins.map(|bins| bins as usize);
        if system.is_none() && width * depth * height <= size {
            return x + width * (y + depth * z);
        }
        let system = system.unwrap_or(0);
        let row = (y as u32)
            .wrapping_mul(0x9E37_79B1)
            .wrapping_add((z as u32).wrapping_mul(0x85EB_CA77))
            .wrapping_add(((system ^ system >> 32) as u32).wrapping_mul(0xC2B2_AE3D));
        let row = (row ^ row >> 15).wrapping_mul(0x2C1B_3C6D);
        ((row ^ row >> 13) as usize + x) & (size - 1)
    }

    /// The bins around `home`, each with the shift of its image: all, or the forward half. Every
    /// pair of bins meets in exactly one half shell.
    pub fn shell(&self, home: Bin, whole: bool) -> impl Iterator<Item = (Bin, Shift)> {
        let [width, depth, height] = self.reach.map(|reach| 2 * reach as u32 + 1);
        let size = width * depth * height;
        (0..if whole { size / 2 } else { 0 }).chain(size / 2 + 1..size).map(move |code| {
            let digits = [code % width, code / width % depth, code / width / depth];
            let (mut bin, mut image) = (home, Shift::ZERO);
            for (a, digit) in digits.into_iter().enumerate() {
                let (bins, unwrapped) = (self.bins[a], home.0[a] + digit as i32 - self.reach[a]);
                // An axis that reaches further than one bin has only one.
                let laps = match bins {
                    1 => unwrapped,
                    _ => i32::from(unwrapped >= bins) - i32::from(unwrapped < 0),
                };
                bin.0[a] = unwrapped - laps * bins;
                image = image + self.image[a] * laps;
            }
            (bin, image)
        })
    }
}
