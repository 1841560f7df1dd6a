//! The one definition of a pair's delta and of whether it is listed.
//!
//! Swapping the atoms and negating the shift negates the delta exactly, so a pair is listed or
//! not whichever way round it is met, on any device.

use std::ops::{Add, Div, Mul, Sub};

use super::vector::{Shift, Vec3};

/// `f32` or `f64`.
pub(crate) trait Real:
    Copy
    + Default
    + PartialOrd
    + Send
    + Sync
    + Into<f64>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + tch::kind::Element
    + 'static
{
    fn of(value: f64) -> Self;
    fn sqrt(self) -> Self;
    fn next_down(self) -> Self;
    fn next_up(self) -> Self;
}

macro_rules! impl_real {
    ($($float:ty),*) => {$(
        impl Real for $float {
            #[inline(always)]
            fn of(value: f64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn sqrt(self) -> Self {
                self.sqrt()
            }
            fn next_down(self) -> Self {
                self.next_down()
            }
            fn next_up(self) -> Self {
                self.next_up()
            }
        }
    )*};
}
impl_real!(f32, f64);

/// A shifted delta is summed in float64 and rounded once, so unwrapped float32 atoms lose nothing.
#[inline(always)]
pub(crate) fn pair_delta<T: Real>(
    from: Vec3<T>,
    to: Vec3<T>,
    shift: Shift,
    cell: &[Vec3; 3],
) -> Vec3<T> {
    if shift == Shift::ZERO {
        return to - from;
    }
    shifted_delta(from, to, shift.unpack().map(f64::from), cell)
}

/// For any shift. A zero one gives the same, but for the signs of zeros.
#[inline(always)]
pub(crate) fn shifted_delta<T: Real>(
    from: Vec3<T>,
    to: Vec3<T>,
    shift: Vec3,
    cell: &[Vec3; 3],
) -> Vec3<T> {
    ((to.map(T::into) - from.map(T::into)) + shift.times(cell)).map(T::of)
}

/// The least square whose rounded root is not below `distance`. Comparing squares with it gives
/// what comparing the returned distances with `distance` would.
pub(crate) fn squared_threshold<T: Real>(distance: T) -> T {
    let mut square = distance * distance;
    while square.sqrt() >= distance {
        square = square.next_down();
    }
    while square.sqrt() < distance {
        square = square.next_up();
    }
    square
}

/// NNPOps' test, in its own rounding: `shift` is the image that reducing along c, b and a in turn
/// picks, and lies within `cutoff` or at it. `delta` is the unshifted one.
pub(crate) fn is_minimum_image<T: Real>(
    mut delta: Vec3<T>,
    shift: Shift,
    cell: &[Vec3; 3],
    cutoff: f64,
) -> bool {
    let is_picked = |a: usize| {
        let row = cell[a].map(T::of);
        let laps = if cell[a].0[a] == 0.0 {
            0.0
        } else {
            (delta.0[a] / row.0[a]).into().round_ties_even()
        };
        delta = delta - row * T::of(laps);
        f64::from(shift.unpack().0[a]) == -laps
    };
    [2, 1, 0].into_iter().all(is_picked) && delta.dot(delta).sqrt() <= T::of(cutoff)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_threshold_splits_squares_where_their_roots_reach_the_cutoff() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let cutoff = 10f32.powf(rng.f32() * 30.0 - 15.0);
            let threshold = squared_threshold(cutoff);
            assert!(threshold.sqrt() >= cutoff && threshold.next_down().sqrt() < cutoff);
        }
    }
}
