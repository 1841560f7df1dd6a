//! A message-passing potential that sees angles without listing triplets.
//!
//! Each atom sums its messages three times: plainly, along their directions, and as quadrupoles.
//! The squared lengths of those moments depend on bond angles, but not on how the frame is turned.

use examples_common::layers::linear;
use tch::nn::{self, Module};
use tch::{Kind, TchError, Tensor};
use tch_neighbors::{Options, Outputs};

use crate::batch::Batch;
use crate::dataset::Dataset;

const LAYERS: usize = 2;
/// An atom's features.
const WIDTH: i64 = 32;
/// A message's features.
const CHANNELS: i64 = 12;
const GAUSSIANS: i64 = 16;
/// The components of the monopole, dipole and quadrupole.
const MOMENTS: [i64; 3] = [1, 3, 5];

pub struct Model {
    cutoff: f64,
    energy_scale: f64,
    elements: nn::Embedding,
    layers: Vec<Layer>,
    readout: nn::Linear,
}

struct Layer {
    sender: nn::Linear,
    radial: nn::Linear,
    update: nn::Sequential,
}

/// Atom `j` sends a message to atom `i`.
struct Bonds {
    i: Tensor,
    j: Tensor,
    /// `[P, GAUSSIANS]`. It is zero at the cutoff, so padding needs no mask.
    radial: Tensor,
    /// `[P, 9, 1]`
    angular: Tensor,
}

pub struct Prediction {
    /// `[B]`: the residual energy per atom.
    pub energies: Tensor,
    /// `[N, 3]`
    pub forces: Tensor,
}

impl Model {
    pub fn new(path: &nn::Path, dataset: &Dataset, cutoff: f64) -> Self {
        let elements = dataset.elements.len() as i64;
        Self {
            cutoff,
            // The work of a typical force over a short way, whatever the units.
            energy_scale: dataset.force_scale * cutoff / 5.0,
            elements: nn::embedding(path / "elements", elements, WIDTH, Default::default()),
            layers: (0..LAYERS).map(|index| Layer::new(&(path / "layers" / index))).collect(),
            readout: linear(path / "readout", WIDTH, 1),
        }
    }

    /// The list that [`predict`](Self::predict) expects.
    pub fn options(&self) -> Options {
        Options::new(self.cutoff).full(true)
    }

    /// The forces can be differentiated again, which training on them needs.
    pub fn predict(&self, batch: &Batch, list: &Outputs) -> Result<Prediction, TchError> {
        let bonds = Bonds::new(list, self.cutoff);
        let mut atoms = self.elements.forward(&batch.elements);
        for layer in &self.layers {
            atoms = &atoms + layer.forward(&atoms, &bonds);
        }
        let atom_energies = self.readout.forward(&atoms).squeeze_dim(1) * self.energy_scale;
        let energies = batch.sizes.zeros_like().index_add(0, &batch.frame, &atom_energies);
        let slopes =
            Tensor::f_run_backward(&[energies.sum(None)], &[&batch.positions], true, true)?;
        Ok(Prediction { energies: energies / &batch.sizes, forces: -&slopes[0] })
    }
}

impl Bonds {
    fn new(list: &Outputs, cutoff: f64) -> Self {
        let distances = list.distances.unsqueeze(1);
        let reduced = &distances / cutoff;
        let centres = Tensor::linspace(0.1, 1.0, GAUSSIANS, (Kind::Float, distances.device()));
        let gaussians = (-((&reduced - centres) * (0.7 * GAUSSIANS as f64)).square()).exp();
        let fade = (1.0f64 - reduced.square()).square();
        Self {
            i: list.pairs.get(0),
            j: list.pairs.get(1),
            radial: gaussians * fade,
            angular: spherical_harmonics(&(&list.deltas / distances)).unsqueeze(2),
        }
    }
}

/// The real harmonics up to degree 2 of `[P, 3]` unit vectors. Each degree has length 1.
fn spherical_harmonics(directions: &Tensor) -> Tensor {
    let (axes, root_3) = (directions.unbind(1), 3f64.sqrt());
    let (x, y, z) = (&axes[0], &axes[1], &axes[2]);
    let quadrupole = [
        x * y * root_3,
        y * z * root_3,
        z * x * root_3,
        (x * x - y * y) * (root_3 / 2.0),
        z * z * 1.5 - 0.5,
    ];
    Tensor::stack(&Vec::from_iter([&x.ones_like(), x, y, z].into_iter().chain(&quadrupole)), 1)
}

impl Layer {
    fn new(path: &nn::Path) -> Self {
        let ws_init = nn::Init::Randn { mean: 0.0, stdev: 0.3 };
        let without_bias = nn::LinearConfig { ws_init, bs_init: None, bias: false };
        Self {
            sender: linear(path / "sender", WIDTH, CHANNELS),
            radial: nn::linear(path / "radial", GAUSSIANS, CHANNELS, without_bias),
            update: nn::seq()
                .add(linear(path / "hidden", WIDTH + 4 * CHANNELS, 2 * WIDTH))
                .add_fn(Tensor::silu)
                .add(linear(path / "output", 2 * WIDTH, WIDTH)),
        }
    }

    fn forward(&self, atoms: &Tensor, bonds: &Bonds) -> Tensor {
        let senders = self.sender.forward(atoms).tanh().index_select(0, &bonds.j);
        let messages = &bonds.angular * (senders * self.radial.forward(&bonds.radial)).unsqueeze(1);
        let shape = [atoms.size()[0], MOMENTS.iter().sum(), CHANNELS];
        let moments = Tensor::zeros(shape, (Kind::Float, atoms.device()))
            .index_add(0, &bonds.i, &messages)
            .split_with_sizes(MOMENTS, 1);

        let mut features = vec![atoms.shallow_clone(), moments[0].squeeze_dim(1)];
        features.extend(moments.iter().map(|m| m.square().sum_dim_intlist(1, false, None)));
        self.update.forward(&Tensor::cat(&features, 1))
    }
}
