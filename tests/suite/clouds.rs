//! Point sets whose density no one radius suits.

use fastrand::Rng;

use crate::properties::random_cell;
use crate::reference::dot;
use crate::scene::Scene;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cloud {
    Liquid,
    Surface,
    Line,
    /// A third of the points lie on a few others.
    Duplicates,
    /// A few points are very far from the rest.
    Outliers,
    /// Half of the points are in a thousandth of the volume.
    Thousandfold,
    /// Whole shells are at one distance, exactly.
    Grid,
}

impl Cloud {
    pub const ALL: [Self; 7] = [
        Self::Liquid,
        Self::Surface,
        Self::Line,
        Self::Duplicates,
        Self::Outliers,
        Self::Thousandfold,
        Self::Grid,
    ];

    /// In the unit cube, but for outliers, which are up to `far` from it.
    pub fn points(self, rng: &mut Rng, count: usize, far: f64) -> Vec<[f64; 3]> {
        let side = (count as f64).cbrt().ceil() as usize;
        let piles = [(); 3].map(|()| [(); 3].map(|()| rng.f64()));
        let point = |at: usize| {
            let uniform = [(); 3].map(|()| rng.f64());
            let centred = uniform.map(|x| x - 0.5);
            match self {
                Self::Surface => centred.map(|x| 0.5 + 0.5 * x / dot(centred, centred).sqrt()),
                Self::Line => [1.0, 0.5, 0.0].map(|slope| slope * uniform[0]),
                Self::Duplicates if rng.u8(..3) == 0 => piles[rng.usize(..3)],
                Self::Outliers if rng.usize(..count) < 4 => {
                    let distance = far.powf(rng.f64());
                    centred.map(|x| x * distance)
                }
                Self::Thousandfold if rng.bool() => uniform.map(|x| 0.3 + 0.1 * x),
                Self::Grid => [at % side, at / side % side, at / side / side]
                    .map(|step| step as f64 / side.next_power_of_two() as f64),
                _ => uniform,
            }
        };
        (0..count).map(point).collect()
    }

    /// One system or several, in any cells, with an infinite cutoff. Also returns their size.
    pub fn scene(self, rng: &mut Rng, most_atoms: usize) -> (Scene, f64) {
        let (side, systems) = (2f64.powi(rng.i32(-8..=8)), rng.choice([1, 1, 2, 5]).unwrap());
        let (mut scene, mut batch) = (Scene::new(&[], f64::INFINITY), Vec::new());
        let has_cells = rng.bool();
        for system in 0..systems {
            // An outlier along an open axis would need more images of the others than are allowed.
            let pbc = [(); 3].map(|()| has_cells && (self == Self::Outliers || rng.u8(..4) > 0));
            let most = rng.choice([3, 40, most_atoms / systems, most_atoms / systems]).unwrap();
            let count = rng.usize(usize::from(system == 0)..=most);
            let points = self.points(rng, count, if has_cells { 1e3 } else { 1e9 });
            scene.positions.extend(points.iter().map(|point| point.map(|x| x * side)));
            batch.resize(scene.positions.len(), system as i64);
            if has_cells {
                scene.cells.push(random_cell(rng, side));
                scene.pbc.push(pbc);
            }
        }
        (if systems > 1 { scene.batch(&batch) } else { scene }, side)
    }
}
