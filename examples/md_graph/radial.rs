//! The radial distribution function g(r), averaged over samples.

use std::f64::consts::PI;

use anyhow::Result;
use tch::Kind;

use crate::fluid::Fluid;

const RANGE: f64 = 4.0;
const BINS: usize = 160;
const BIN_WIDTH: f64 = RANGE / BINS as f64;

pub struct RadialDistribution {
    pairs: [i64; BINS],
    /// The pairs per volume that an ideal gas would have shown, summed over the samples.
    ideal_density: f64,
}

impl Default for RadialDistribution {
    fn default() -> Self {
        Self { pairs: [0; BINS], ideal_density: 0.0 }
    }
}

impl RadialDistribution {
    pub fn sample(&mut self, fluid: &Fluid) -> Result<()> {
        let bins = (fluid.distances(RANGE)? / BIN_WIDTH).to_kind(Kind::Int64);
        let counts = Vec::<i64>::try_from(bins.bincount(None::<tch::Tensor>, BINS as i64))?;
        self.pairs.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
        // Halved, as the list has each pair once.
        self.ideal_density += fluid.atoms() as f64 * fluid.density() / 2.0;
        Ok(())
    }

    /// `(r, g(r))` at the centre of each bin.
    pub fn points(&self) -> Vec<(f64, f64)> {
        let ball = |bins: f64| 4.0 / 3.0 * PI * (bins * BIN_WIDTH).powi(3);
        let point = |(bin, pairs): (f64, i64)| {
            let ideal = (ball(bin + 1.0) - ball(bin)) * self.ideal_density;
            ((bin + 0.5) * BIN_WIDTH, pairs as f64 / ideal)
        };
        (0..).map(f64::from).zip(self.pairs).map(point).collect()
    }
}
