//! The list by brute force in float64. It shares no code and no method with the crate.

use std::collections::BTreeMap;

use tch::Kind;
use tch_neighbors::{Options, Symmetrize};

use crate::scene::{Cell, Scene, Slot, round_to};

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
        found.extend(around(scene, i, radius, &mut effort)?);
    }
    Some(found)
}

/// One row of that, which uses up some of the `effort`.
pub fn around(scene: &Scene, i: usize, radius: f64, effort: &mut f64) -> Option<Vec<(Pair, f64)>> {
    let ((cell, pbc), mut found) = (scene.lattice_of(i), Vec::new());
    let duals = duals(cell, pbc);
    for j in (0..scene.positions.len()).filter(|&j| scene.system_of(j) == scene.system_of(i)) {
        let direct = delta(scene, (i, j, [0; 3]));
        let bounds = [0, 1, 2].map(|a| {
            let middle = if pbc[a] { -dot(direct, duals[a]) } else { 0.0 };
            let reach = radius * dot(duals[a], duals[a]).sqrt() + 1e-6;
            ((middle - reach).ceil(), (middle + reach).floor())
        });
        *effort -= bounds.iter().map(|(low, high)| (high - low + 1.0).max(1.0)).product::<f64>();
        if effort.is_nan() || *effort < 0.0 {
            return None;
        }
        let [xs, ys, zs] = bounds.map(|(low, high)| low as i32..=high as i32);
        for x in xs {
            for (y, z) in ys.clone().flat_map(|y| zs.clone().map(move |z| (y, z))) {
                let pair = (i, j, [x, y, z]);
                let distance = dot(delta(scene, pair), delta(scene, pair)).sqrt();
                if distance < radius && pair != (i, i, [0; 3]) {
                    found.push((pair, distance));
                }
            }
        }
    }
    Some(found)
}

/// A pair by the documented formula, bit for bit. The scene is rounded to `kind` already.
pub fn measured(scene: &Scene, kind: Kind, pair: Pair) -> Slot {
    let round = |x| round_to(kind, x);
    let delta = delta(scene, pair).map(round);
    let [x, y, z] = delta.map(|x| round(x * x));
    Slot { pair, delta, distance: round(round(round(x + y) + z).sqrt()) }
}

/// What is kept of each row, and what then becomes of pairs without a mirror image.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cap {
    pub most: Option<usize>,
    pub ties: Option<f64>,
    pub symmetrize: Option<Symmetrize>,
}

impl Cap {
    pub fn onto(self, options: Options) -> Options {
        let options = self.most.into_iter().fold(options, Options::max_neighbors);
        let options = self.ties.into_iter().fold(options, Options::tie_tolerance);
        self.symmetrize.into_iter().fold(options, Options::symmetrize)
    }

    /// In `(i, j, S)` order.
    pub fn applied(self, mut slots: Vec<Slot>) -> Vec<Slot> {
        slots.sort_by_key(|slot| (slot.pair.0, slot.distance.to_bits(), slot.pair));
        let mut kept = BTreeMap::new();
        for row in slots.chunk_by(|a, b| a.pair.0 == b.pair.0) {
            let (nearest, rest) = row.split_at(row.len().min(self.most.unwrap_or(usize::MAX)));
            let bound = nearest.last().zip(self.ties).map_or(-1.0, |(last, t)| last.distance + t);
            let ties = rest.iter().filter(|slot| slot.distance <= bound);
            kept.extend(nearest.iter().chain(ties).map(|slot| (slot.pair, *slot)));
        }
        let lonely = kept.values().filter(|slot| !kept.contains_key(&mirror(slot.pair)));
        for slot in lonely.copied().collect::<Vec<_>>() {
            let (pair, delta) = (mirror(slot.pair), slot.delta.map(|x| -x));
            match self.symmetrize {
                Some(Symmetrize::Union) => kept.insert(pair, Slot { pair, delta, ..slot }),
                Some(_) => kept.remove(&slot.pair),
                None => break,
            };
        }
        kept.into_values().collect()
    }

    /// All that `admits` passes of a row, out to a radius that surely holds what is kept of it.
    pub fn candidates(
        self,
        scene: &Scene,
        kind: Kind,
        i: usize,
        admits: impl Fn(&Slot) -> bool,
    ) -> Vec<Slot> {
        let ((cell, pbc), cutoff) = (scene.lattice_of(i), round_to(kind, scene.cutoff.min(1e15)));
        let lengths = (0..3).filter(|&a| pbc[a]).map(|a| 0.5 * dot(cell[a], cell[a]).sqrt());
        let mut radius = lengths.fold(cutoff, f64::min);
        loop {
            let near = around(scene, i, 1.01 * radius, &mut 1e8).expect("too many images");
            let mut row: Vec<_> =
                near.iter().map(|&(pair, _)| measured(scene, kind, pair)).collect();
            row.retain(|slot| slot.distance < cutoff && admits(slot));
            let is_sure = |slot: &&Slot| slot.distance + self.ties.unwrap_or(0.0) < radius;
            if radius >= cutoff
                || self.most.is_some_and(|most| row.iter().filter(is_sure).count() >= most)
            {
                return row;
            }
            radius = cutoff.min(1.5 * radius);
        }
    }
}
