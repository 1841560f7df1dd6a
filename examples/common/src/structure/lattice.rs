//! Lattice vectors from lengths and angles, in the usual orientation or in another.

use std::array;

type Vector = [f64; 3];
/// The lattice vectors, one per row.
pub type Cell = [Vector; 3];

/// Places `a` along x and `b` in the xy plane. Angles are in degrees.
pub fn from_parameters(lengths: [f64; 3], angles: [f64; 3]) -> Result<Cell, String> {
    let [a, b, c] = lengths;
    // The cosine of a rounded right angle is 6e-17, which would make every box triclinic.
    let [cos_alpha, cos_beta, cos_gamma] =
        angles.map(|angle| if angle == 90.0 { 0.0 } else { angle.to_radians().cos() });
    let sin_gamma = (1.0 - cos_gamma * cos_gamma).sqrt();
    let c_y = (cos_alpha - cos_beta * cos_gamma) / sin_gamma;
    let c_z_squared = 1.0 - cos_beta * cos_beta - c_y * c_y;

    const ROUNDING_ERROR: f64 = 1e-12;
    let has_volume = lengths.iter().all(|&length| length > 0.0)
        && angles.iter().all(|&angle| 0.0 < angle && angle < 180.0)
        && c_z_squared > ROUNDING_ERROR;
    if !has_volume {
        return Err(format!("no cell has the lengths {lengths:?} and the angles {angles:?}"));
    }
    Ok([
        [a, 0.0, 0.0],
        [b * cos_gamma, b * sin_gamma, 0.0],
        [c * cos_beta, c * c_y, c * c_z_squared.sqrt()],
    ])
}

/// Turns a cell made by [`from_parameters`] the way `scale` has it. That matrix takes positions to
/// fractions of the cell, and has too few digits to give the lengths too.
pub fn turned(cell: Cell, scale: [Vector; 3]) -> Result<Cell, String> {
    let [u, v, w] = scale;
    let determinant = dot(u, cross(v, w));
    // Zeros are a placeholder. A triangle is the usual orientation, even if the lengths are stale.
    let is_usual = [v[0], w[0], w[1]] == [0.0; 3] && u[0] >= 0.0 && v[1] >= 0.0 && w[2] >= 0.0;
    if is_usual {
        return Ok(cell);
    }
    let rough = [cross(v, w), cross(w, u), cross(u, v)].map(|row| row.map(|x| x / determinant));
    let x = unit(rough[0]);
    let normal = unit(cross(x, rough[1]));
    let (y, z) = (cross(normal, x), normal.map(|along| along * determinant.signum()));
    let exact = cell.map(|[a, b, c]| array::from_fn(|i| a * x[i] + b * y[i] + c * z[i]));

    const TOLERANCE: f64 = 0.01;
    let agrees = |(exact, rough): (Vector, Vector)| {
        let gap = array::from_fn(|axis| exact[axis] - rough[axis]);
        length(gap) < TOLERANCE * length(exact)
    };
    if !exact.into_iter().zip(rough).all(agrees) {
        return Err("SCALE describes another cell than CRYST1; correct or remove it".into());
    }
    Ok(exact)
}

fn dot(u: Vector, v: Vector) -> f64 {
    u[0] * v[0] + u[1] * v[1] + u[2] * v[2]
}

fn cross(u: Vector, v: Vector) -> Vector {
    [u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]]
}

fn length(u: Vector) -> f64 {
    dot(u, u).sqrt()
}

fn unit(u: Vector) -> Vector {
    u.map(|x| x / length(u))
}
