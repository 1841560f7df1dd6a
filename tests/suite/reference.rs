//! The list by brute force in float64. It shares no code and no method with the crate.

use std::collections::BTreeMap;

use crate::scene::{Cell, Scene};

/// `(i, j, S)`.
pub type Pair = (usize, usize, [i32; 3]);

pub fn mirror((i, j, shift): Pair) -> Pair {
    (j, i, shift.map(|s| -s))
}

pub fn is_in_half_list(pair: Pair) -> bool {
    pair.0 < pair.1 || (pair.0 == pair.1 && pair.2 > [0; 3])
}

pub fn dot(a: [f64; 3], b: [f64; 3]) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

pub fn delta(scene: &Scene, (i, j, shift): Pair) -> [f64; 3] {
    let (cell, pbc) = scene.lattice_of(i);
    [0, 1, 2].map(|k| {
        let offset: f64 =
            (0..3).filter(|&a| pbc[a]).map(|a| f64::from(shift[a]) * cell[a][k]).sum();
        scene.positions[j][k] - scene.positions[i][k] + offset
    })
}

/// For each periodic axis, the vector that reads a displacement's coefficient along it: its row
/// less the parts along the other periodic rows, over its squared length.
fn duals(cell: Cell, pbc: [bool; 3]) -> Cell {
    let without = |v: [f64; 3], u: [f64; 3]| [0, 1, 2].map(|k| v[k] - u[k] * dot(v, u) / dot(u, u));
    [0, 1, 2].map(|a| {
        if !pbc[a] {
            return [0.0; 3];
        }
        let mut others: Vec<_> = (0..3).filter(|&b| b != a && pbc[b]).map(|b| cell[b]).collect();
        if let [first, second] = &mut others[..] {
            *second = without(*second, *first);
        }
        let normal = others.into_iter().fold(cell[a], without);
        normal.map(|x| x / dot(normal, normal))
    })
}

/// The full list out to `radius`, with distances. `None` if that needs over `effort` trials.
pub fn within(scene: &Scene, radius: f64, mut effort: f64) -> Option<BTreeMap<Pair, f64>> {
    let mut found = BTreeMap::new();
    for i in 0..scene.positions.len() {
        let (cell, pbc) = scene.lattice_of(i);
        let duals = duals(cell, pbc);
        for j in (0..scene.positions.len()).filter(|&j| scene.system_of(j) == scene.system_of(i)) {
            let direct = delta(scene, (i, j, [0; 3]));
            let bounds = [0, 1, 2].map(|a| {
                let middle = if pbc[a] { -dot(direct, duals[a]) } else { 0.0 };
                let reach = radius * dot(duals[a], duals[a]).sqrt() + 1e-6;
                ((middle - reach).ceil(), (middle + reach).floor())
            });
            effort -= bounds.iter().map(|(low, high)| (high - low + 1.0).max(1.0)).product::<f64>();
            if effort.is_nan() || effort < 0.0 {
                return None;
            }
            let [xs, ys, zs] = bounds.map(|(low, high)| low as i32..=high as i32);
            for x in xs {
                for (y, z) in ys.clone().flat_map(|y| zs.clone().map(move |z| (y, z))) {
                    let pair = (i, j, [x, y, z]);
                    let distance = dot(delta(scene, pair), delta(scene, pair)).sqrt();
                    if distance < radius && pair != (i, i, [0; 3]) {
                        found.insert(pair, distance);
                    }
                }
            }
        }
    }
    Some(found)
}
