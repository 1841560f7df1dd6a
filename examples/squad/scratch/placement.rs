//! Gives each token coordinates that are partly learned, and finds the tokens near it.

use tch::nn::{self, Module};
use tch::{Kind, Tensor};
use tch_neighbors::{Options, Result, System, neighbor_pairs};

use super::batch::Batch;
use crate::reader::Search;

/// Neighbours in the text start one unit apart.
const CUTOFF: f64 = 6.5;
/// How far a token can move from its place in the text, along each axis.
const MAX_DISPLACEMENT: f64 = 3.0;
/// Slows the displacements' learning; at full speed every token runs into the same corner.
const MOBILITY: f64 = 0.05;

/// Lays a paragraph out along x at a learned spacing, and moves each token by a learned amount.
pub struct Placement {
    spacing: Tensor,
    displacement: nn::Linear,
}

/// The pairs of a batch: token `i` attends to token `j`.
pub struct Neighbors {
    pub i: Tensor,
    pub j: Tensor,
    /// `[P, 1]`: how far `j` lies ahead of `i`.
    pub ahead: Tensor,
    /// `[P, 1]`: falls smoothly to zero at the cutoff, so padding needs no mask.
    pub closeness: Tensor,
}

impl Placement {
    pub fn new(path: &nn::Path, width: i64) -> Self {
        let at_rest =
            nn::LinearConfig { ws_init: nn::Init::Const(0.0), bs_init: None, bias: false };
        Self {
            spacing: path.zeros("spacing", &[1]),
            displacement: nn::linear(path / "displacement", width, 3, at_rest),
        }
    }

    pub fn search(
        &self,
        tokens: &Tensor,
        batch: &Batch,
        capacity: Option<usize>,
    ) -> Result<(Neighbors, Search)> {
        let mut options = Options::new(CUTOFF).full(true);
        if let Some(capacity) = capacity {
            options = options.capacity(capacity);
        }
        let coordinates = self.coordinates(tokens, batch);
        let system = System::new(&coordinates).batch(&batch.example);
        let (outputs, status) = neighbor_pairs(&system, &options)?.defer_all();
        let neighbors = Neighbors {
            i: outputs.pairs.get(0),
            j: outputs.pairs.get(1),
            ahead: outputs.deltas.narrow(1, 0, 1),
            closeness: (1.0f64 - (&outputs.distances / CUTOFF).square()).square().unsqueeze(1),
        };
        Ok((neighbors, Search { status, count: outputs.count()? }))
    }

    /// Both learned parts are bounded, and with them the number of pairs.
    fn coordinates(&self, tokens: &Tensor, batch: &Batch) -> Tensor {
        let along_x = batch.place.to_kind(Kind::Float) * (self.spacing.sigmoid() + 0.5);
        let displacements = (self.displacement.forward(tokens) * MOBILITY).tanh();
        along_x.unsqueeze(1).constant_pad_nd([0, 2]) + displacements * MAX_DISPLACEMENT
    }
}
