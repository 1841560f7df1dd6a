//! The list as a matrix, with a row for each atom.

use tch::Tensor;

use super::guarded::Guarded;
use super::pairs::NeighborPairs;
use crate::base::Result;
use crate::engine;
use crate::request::{Options, Request, System};

/// Each atom's neighbours in `(j, S)` order, then padding, in `K` columns.
///
/// Padding is the atom itself, with a zero shift, `delta = (cutoff, 0, 0)` and no gradient.
#[derive(Debug)]
#[non_exhaustive]
pub struct MatrixOutputs {
    /// `[atoms, K]`: `j`.
    pub neighbors: Tensor,
    /// `[atoms, K, 3]`: `r[j] - r[i] + S @ cell`.
    pub deltas: Tensor,
    /// `[atoms, K]`: the deltas' lengths.
    pub distances: Tensor,
    /// `[atoms, K, 3]` int32: `S`, if asked for.
    pub shifts: Option<Tensor>,
    /// `[atoms]` int64: how many columns of each row are neighbours.
    pub counts: Tensor,
    cutoff: f64,
}

impl MatrixOutputs {
    /// `[atoms, K]` bool, false at padding and true on a failed search's NaN.
    pub fn mask(&self) -> Result<Tensor> {
        Ok(self.distances.f_ne(self.cutoff)?)
    }
}

/// The result of [`neighbor_matrix`].
pub type NeighborMatrix = Guarded<MatrixOutputs>;

/// The full, sorted list as `[atoms, K]` tensors.
///
/// With a `width`, `K` is that, the call never waits and can be captured, and an atom with more
/// neighbours is [`TooManyNeighbors`](crate::Error::TooManyNeighbors). Without one the call waits, and finds the least `K`.
pub fn neighbor_matrix(
    system: &System,
    options: &Options,
    width: Option<usize>,
) -> Result<NeighborMatrix> {
    let request = Request::for_matrix(system, options, width)?;
    let (list, status) =
        NeighborPairs::finish(system, &request, engine::search(&request)?)?.defer_all();
    let outputs = MatrixOutputs {
        neighbors: list.pairs.f_select(0, 1)?,
        deltas: list.deltas,
        distances: list.distances,
        shifts: list.shifts,
        counts: list.counts.unwrap_or_default(),
        cutoff: list.cutoff,
    };
    Ok(Guarded::new(outputs, status))
}
