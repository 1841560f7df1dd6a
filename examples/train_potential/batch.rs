//! Frames as tensors: `N` concatenated atoms of `B` systems, each with its own cell and pbc.

use tch::{Device, Kind, Tensor};
use tch_neighbors::System;

use crate::dataset::{Dataset, Frame};

pub struct Batch {
    /// `[N, 3]`, with a gradient, since forces are the energy's slope.
    pub positions: Tensor,
    /// `[N]`: indices into the data set's elements.
    pub elements: Tensor,
    /// `[N]`: each atom's frame.
    pub frame: Tensor,
    /// `[B, 3, 3]`
    cells: Tensor,
    /// `[B, 3]`
    pbc: Tensor,
    /// `[B]`: the atoms of each frame.
    pub sizes: Tensor,
    /// `[B]`: the reference residual energy per atom.
    pub energies: Tensor,
    /// `[N, 3]`: the reference forces.
    pub forces: Tensor,
}

impl Batch {
    pub fn new(frames: &[&Frame], dataset: &Dataset, device: Device) -> Self {
        let (mut positions, mut forces, mut cells) = (vec![], vec![], vec![]);
        let (mut elements, mut owners, mut pbc) = (vec![], vec![], Vec::<bool>::new());
        let (mut sizes, mut energies) = (vec![], vec![]);
        for (index, frame) in (0i64..).zip(frames) {
            positions.extend(frame.positions.as_flattened());
            forces.extend(frame.forces.as_flattened());
            cells.extend(frame.cell.as_flattened());
            pbc.extend(frame.pbc);
            elements
                .extend(frame.symbols.iter().map(|symbol| dataset.element_index(symbol) as i64));
            owners.resize(elements.len(), index);
            let atoms = frame.symbols.len() as f64;
            sizes.push(atoms);
            energies.push(dataset.residual_energy(frame) / atoms);
        }
        let floats = |values: &[f64]| Tensor::from_slice(values).to_kind(Kind::Float).to(device);
        Self {
            positions: floats(&positions).view([-1, 3]).set_requires_grad(true),
            elements: Tensor::from_slice(&elements).to(device),
            frame: Tensor::from_slice(&owners).to(device),
            cells: floats(&cells).view([-1, 3, 3]),
            pbc: Tensor::from_slice(&pbc).view([-1, 3]).to(device),
            sizes: floats(&sizes),
            energies: floats(&energies),
            forces: floats(&forces).view([-1, 3]),
        }
    }

    pub fn system(&self) -> System<'_> {
        System::new(&self.positions).cell(&self.cells).pbc(&self.pbc).batch(&self.frame)
    }
}
