//! Decides which tokens see which, by a neighbour search. The result is a bias on attention scores.

use tch::{Kind, Tensor};
use tch_neighbors::{Options, Result, System, neighbor_pairs};

use super::batch::Batch;
use crate::reader::Search;

/// Finite, so that the softmax of a padding token, which sees nothing, is not NaN.
const UNSEEN: f64 = -1e9;

/// `[B, 1, L, L]`. Tokens are points on a line, of two types. Two tokens of the passage are a pair
/// within `window` places, and any other two at every distance.
pub fn within(
    window: usize,
    batch: &Batch,
    capacity: Option<usize>,
    kind: Kind,
) -> Result<(Tensor, Search)> {
    let length = batch.length();
    let far = length as f64;
    let near = far.min(window as f64 + 0.5);
    let cutoffs = Tensor::from_slice2(&[[far, far], [far, near]]);
    let positions = batch.place.to_kind(Kind::Float).unsqueeze(1).constant_pad_nd([0, 2]);
    let system = System::new(&positions)
        .batch(&batch.excerpt)
        .types(&batch.in_passage)
        .type_cutoffs(&cutoffs);
    let mut options = Options::new(far).full(true).self_pairs(true);
    if let Some(capacity) = capacity {
        options = options.capacity(capacity);
    }
    let (outputs, status) = neighbor_pairs(&system, &options)?.defer_all();

    // A padding slot pairs a token with itself, which it sees anyway.
    let rows = (&batch.excerpt * length + &batch.place).index_select(0, &outputs.pairs.get(0));
    let seen = rows * length + batch.place.index_select(0, &outputs.pairs.get(1));
    let unseen = Tensor::full(batch.ids.numel() as i64 * length, UNSEEN, (kind, seen.device()));
    let bias = unseen.index_fill(0, &seen, 0.0).view([-1, 1, length, length]);
    Ok((bias, Search { status, count: outputs.count()? }))
}

/// `[B, 1, 1, L]`: the usual dense attention, with no search.
pub fn everything(batch: &Batch, kind: Kind) -> Tensor {
    (batch.is_padding.to_kind(kind) * UNSEEN).view([-1, 1, 1, batch.length()])
}
