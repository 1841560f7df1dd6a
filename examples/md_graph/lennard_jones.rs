//! The Lennard-Jones potential, shifted so that both energy and force vanish at the cutoff.
//!
//! That conserves energy as pairs come and go, and makes padding, which sits at the cutoff, inert.

use tch::Tensor;

pub const CUTOFF: f64 = 2.5;

fn unshifted_energy(distance: f64) -> f64 {
    4.0 * (distance.powi(-12) - distance.powi(-6))
}

fn unshifted_slope(distance: f64) -> f64 {
    24.0 * distance.powi(-7) - 48.0 * distance.powi(-13)
}

/// The energy of each pair.
pub fn energies(distances: &Tensor) -> Tensor {
    let sixth = distances.pow_tensor_scalar(-6);
    let tangent = (distances - CUTOFF) * unshifted_slope(CUTOFF) + unshifted_energy(CUTOFF);
    (sixth.square() - sixth) * 4.0 - tangent
}

/// Overwrites `forces` with those of a half list.
pub fn write_forces(forces: &mut Tensor, (pairs, deltas, distances): &(Tensor, Tensor, Tensor)) {
    let sixth = distances.pow_tensor_scalar(-6);
    let slopes = (&sixth * -48.0 + 24.0) * sixth / distances - unshifted_slope(CUTOFF);
    let on_first = deltas * (slopes / distances).unsqueeze(1);
    let _ = forces.zero_();
    let _ = forces.index_add_(0, &pairs.get(0), &on_first);
    let _ = forces.index_add_(0, &pairs.get(1), &-on_first);
}
