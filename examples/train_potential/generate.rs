//! Data for a run without files: strained and rattled crystals, labelled by a Morse potential.

use anyhow::Result;
use examples_common::crystal;
use fastrand::Rng;
use tch::Tensor;
use tch_neighbors::{Options, System, neighbor_pairs};

use crate::dataset::Frame;

const FRAMES: usize = 60;
const CELLS: usize = 2;

// Roughly copper, in eV and Å.
const LATTICE_CONSTANT: f64 = 3.6;
const WELL_DEPTH: f64 = 0.34;
const BOND_LENGTH: f64 = 2.6;
const STIFFNESS: f64 = 1.4;
const RANGE: f64 = 5.0;

pub fn frames(seed: u64) -> Result<Vec<Frame>> {
    let mut rng = Rng::with_seed(seed);
    (0..FRAMES).map(|_| frame(&mut rng)).collect()
}

fn frame(rng: &mut Rng) -> Result<Frame> {
    let mut noise = |amplitude: f64| amplitude * (2.0 * rng.f64() - 1.0);
    let lattice_constant = LATTICE_CONSTANT * (1.0 + noise(0.04));
    let mut positions = crystal::fcc(CELLS, lattice_constant);
    positions.as_flattened_mut().iter_mut().for_each(|coordinate| *coordinate += noise(0.25));
    let side = CELLS as f64 * lattice_constant;
    let cell = [[side, 0.0, 0.0], [0.0, side, 0.0], [0.0, 0.0, side]];

    let atoms = Tensor::from_slice2(&positions).set_requires_grad(true);
    let lattice = Tensor::from_slice2(&cell);
    let list = neighbor_pairs(&System::new(&atoms).cell(&lattice), &Options::new(RANGE))?;
    let energy = morse(&list.tensors()?.2).sum(None);
    energy.backward();
    let forces = Vec::<f64>::try_from(-atoms.grad().flatten(0, 1))?;
    Ok(Frame {
        symbols: vec!["Cu".into(); positions.len()],
        positions,
        cell,
        pbc: [true; 3],
        energy: energy.double_value(&[]),
        forces: forces.as_chunks().0.to_vec(),
    })
}

fn morse(distances: &Tensor) -> Tensor {
    let decay = ((BOND_LENGTH - distances) * STIFFNESS).exp();
    let fade = (1.0f64 - (distances / RANGE).pow_tensor_scalar(6)).square();
    (decay.square() - decay * 2.0) * WELL_DEPTH * fade
}
