//! Any numbers at all give the right list or the right error.

use fastrand::Rng;
use tch::Device;
use tch_neighbors::{Algorithm, Error};

use crate::harness::{Suite, Variant, scaled};
use crate::properties::random_scene;
use crate::scene::{Found, Scene};

pub fn register(suite: &mut Suite) {
    suite.devices(hostile_inputs);
}

const WILD: [f64; 14] = [
    f64::NAN,
    f64::INFINITY,
    f64::MAX,
    3e38,
    1e30,
    1e19,
    1e12,
    2_097_664.0,
    1e6,
    1e-9,
    1e-30,
    1e-42,
    5e-324,
    0.0,
];

fn hostile_scene(rng: &mut Rng) -> Scene {
    let mut scene = random_scene(rng, 40);
    for _ in 0..rng.usize(1..4) {
        let wild = rng.choice(WILD).unwrap() * if rng.bool() { 1.0 } else { -1.0 };
        let (atom, row, axis) =
            (rng.usize(..scene.positions.len()), rng.usize(..3), rng.usize(..3));
        let cell = rng.choice(0..scene.cells.len()).map(|at| &mut scene.cells[at]);
        match (rng.u8(..8), cell, &mut scene.batch) {
            (0, Some(cell), _) => cell[row][axis] = wild,
            (1, Some(cell), _) => cell[row] = cell[axis].map(|x| x * wild),
            (2, _, Some(batch)) => {
                batch[atom] = rng.choice([-1, 0, 7, i64::MIN, i64::MAX]).unwrap()
            }
            (3, ..) => scene.positions.iter_mut().for_each(|position| position[axis] += wild),
            (4, ..) => scene.positions[atom] = scene.positions[0],
            (5, ..) => scene.cutoff = rng.choice([1e-15, 1e-6, 1e9, 1e15]).unwrap(),
            _ => scene.positions[atom][axis] = wild,
        }
    }
    scene
}

/// The faults that can be told without any geometry must be reported, and only when they are real.
fn assert_justified(scene: &Scene, outcome: Option<&Error>) {
    let (atoms, rows) = (0..scene.positions.len(), scene.cells.len().max(scene.pbc.len()) as i64);
    let bad_index = atoms.clone().find(|&atom| {
        let system = scene.system_of(atom);
        system < scene.system_of(atom.saturating_sub(1)).max(0) || (rows > 1 && system >= rows)
    });
    if let Some(atom) = bad_index {
        return assert_eq!(outcome, Some(&Error::InvalidBatch { atom }));
    }
    let non_finite =
        atoms.clone().find(|&atom| scene.positions[atom].iter().any(|x| !x.is_finite()));
    let periodic = atoms.clone().any(|atom| scene.lattice_of(atom).1.contains(&true));
    let justified = match outcome {
        None | Some(Error::TooManyPairs { .. }) => non_finite.is_none(),
        Some(&Error::NonFinitePosition { atom }) => non_finite == Some(atom),
        Some(Error::InvalidCell { .. } | Error::LimitExceeded { .. }) => periodic,
        Some(_) => false,
    };
    assert!(justified, "{outcome:?} for {scene:?}");
}

fn hostile_inputs(variant: Variant) {
    let rounds = if variant.device == Device::Cpu { scaled(2000, 10) } else { scaled(10_000, 150) };
    let (mut rng, mut verified, mut refused) = (Rng::with_seed(9), 0, 0);
    for _ in 0..rounds {
        let variant = if rng.bool() { variant } else { variant.double() };
        let algorithm = rng.choice([Algorithm::Auto, Algorithm::CellList]).unwrap();
        let (variant, sorted) = (Variant { algorithm, ..variant }, rng.u8(..4) == 0);
        let (scene, full) = (hostile_scene(&mut rng).rounded(variant.kind), rng.bool());
        let capacity = rng.choice([0, 1, 3000, 3000, 3000]).unwrap();
        let options =
            variant.options(scene.cutoff).full(full).sorted(sorted).shifts(true).capacity(capacity);
        let (outputs, status) = scene.tensors(variant).search(&options).unwrap().defer_all();
        let (found, outcome) = (Found::read(&outputs), status.check());
        assert_justified(&scene, outcome.as_ref().err());
        if variant.device != Device::Cpu {
            let on_host =
                scene.tensors(Variant { device: Device::Cpu, ..variant }).search(&options);
            assert_eq!(outcome, on_host.unwrap().status().check(), "{scene:?}");
        }
        if outcome.is_ok() {
            found.assert_sound(&scene, full);
            verified += usize::from(found.is_shown_complete(&scene, full, 1e6));
        } else {
            found.assert_poisoned(scene.positions.len());
            refused += 1;
        }
    }
    assert!(verified >= rounds / 5 && refused >= rounds / 5, "{verified} and {refused}");
}
