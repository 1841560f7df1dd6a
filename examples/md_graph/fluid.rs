//! The state of the fluid, and one step of its dynamics.

use examples_common::crystal;
use tch::{Cuda, Device, Kind, Tensor};
use tch_neighbors::{NeighborStatus, Options, Result, System, neighbor_pairs};

use crate::lennard_jones::{self, CUTOFF};

const TEMPERATURE: f64 = 1.2;
/// The share of the temperature's error that the thermostat removes in a step.
const COUPLING: f64 = 0.02;

/// Atoms of mass 1 in a periodic cube.
///
/// A graph replays on the memory that it was captured with. So these tensors are only ever changed
/// in place, and the controls are tensors too: a Rust number would be frozen into the graph.
pub struct Fluid {
    /// Never wrapped into the cell; the search does not need that.
    pub positions: Tensor,
    velocities: Tensor,
    forces: Tensor,
    cell: Tensor,
    /// Multiplies all lengths at each step.
    scale: Tensor,
    coupling: Tensor,
    time_step: f64,
}

impl Fluid {
    /// An fcc crystal with random velocities, and no controls at work.
    pub fn crystal(
        cells: usize,
        density: f64,
        time_step: f64,
        seed: u64,
        device: Device,
    ) -> Result<Self> {
        let lattice_constant = (4.0 / density).cbrt();
        let sites = crystal::fcc(cells, lattice_constant);
        let mut rng = fastrand::Rng::with_seed(seed);
        let noise = Vec::from_iter((0..3 * sites.len()).map(|_| rng.f64()));
        let rows =
            |values| Tensor::from_slice(values).view([-1, 3]).to_kind(Kind::Float).to(device);
        // Uniform noise has the variance 1/12.
        let velocities = rows(&noise) * (12.0 * TEMPERATURE).sqrt();
        let floats = (Kind::Float, device);
        let mut fluid = Self {
            positions: rows(sites.as_flattened()),
            forces: velocities.zeros_like(),
            velocities: &velocities - velocities.mean_dim(0, true, None),
            cell: Tensor::eye(3, floats) * (cells as f64 * lattice_constant),
            scale: Tensor::ones([], floats),
            coupling: Tensor::zeros([], floats),
            time_step,
        };
        let list = neighbor_pairs(&fluid.system(), &Options::new(CUTOFF))?;
        lennard_jones::write_forces(&mut fluid.forces, &list.tensors()?);
        Ok(fluid)
    }

    /// One step of velocity Verlet. It never waits for the GPU, so it can be captured. If the
    /// status turns out to be a failure, the state is full of NaN.
    pub fn step(&mut self, capacity: usize) -> Result<NeighborStatus> {
        self.velocities += &self.forces * (self.time_step / 2.0);
        self.positions += &self.velocities * self.time_step;
        self.positions *= &self.scale;
        self.cell *= &self.scale;

        let options = Options::new(CUTOFF).capacity(capacity);
        let (list, status) = neighbor_pairs(&self.system(), &options)?.defer();
        lennard_jones::write_forces(&mut self.forces, &list);
        self.velocities += &self.forces * (self.time_step / 2.0);

        // Berendsen's thermostat, which multiplies by exactly 1 when it is off.
        let too_cold = self.velocities.square().mean(None).reciprocal() * TEMPERATURE - 1.0;
        self.velocities *= (too_cold * &self.coupling + 1.0).sqrt();
        Ok(status)
    }

    /// Takes effect in a graph that is already captured.
    pub fn control(&mut self, scale: f64, thermostat: bool) {
        let _ = self.scale.fill_(scale);
        let _ = self.coupling.fill_(if thermostat { COUPLING } else { 0.0 });
    }

    pub fn copy(&self) -> Self {
        Self {
            positions: self.positions.copy(),
            velocities: self.velocities.copy(),
            forces: self.forces.copy(),
            cell: self.cell.copy(),
            scale: self.scale.copy(),
            coupling: self.coupling.copy(),
            time_step: self.time_step,
        }
    }

    /// The distance of each pair within `cutoff`. This waits for the GPU, as do the methods below.
    pub fn distances(&self, cutoff: f64) -> Result<Tensor> {
        Ok(neighbor_pairs(&self.system(), &Options::new(cutoff))?.tensors()?.2)
    }

    /// Summed in float64, so that the sum's rounding is not mistaken for drift.
    pub fn total_energy(&self) -> Result<f64> {
        let potential = lennard_jones::energies(&self.distances(CUTOFF)?.to_kind(Kind::Double));
        Ok(potential.sum(None).double_value(&[]) + 1.5 * self.atoms() as f64 * self.temperature())
    }

    pub fn temperature(&self) -> f64 {
        self.velocities.square().mean(Kind::Double).double_value(&[])
    }

    pub fn density(&self) -> f64 {
        self.atoms() as f64 / self.cell.double_value(&[0, 0]).powi(3)
    }

    pub fn wait(&self) {
        if let Device::Cuda(index) = self.positions.device() {
            Cuda::synchronize(index as i64);
        }
    }

    pub fn atoms(&self) -> usize {
        self.positions.numel() / 3
    }

    fn system(&self) -> System<'_> {
        System::new(&self.positions).cell(&self.cell)
    }
}
