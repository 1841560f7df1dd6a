//! The slot of each pair's mirror image.

use tch::Tensor;

use crate::base::Result;
use crate::cpu;
use crate::cuda::{self, Queue};
use crate::request::FoundPairs;

/// For a full, sorted list. No shifts are needed: the images of `(j, i)` come in the opposite
/// order to those of `(i, j)`.
pub(crate) fn reverse_slots(pairs: &Tensor, status: &Tensor) -> Result<Tensor> {
    let found = FoundPairs::new(pairs, status)?;
    match Queue::on(found.device)? {
        Some(queue) => cuda::reverse_slots(&found, &queue),
        None => cpu::reverse_slots(&found),
    }
}
