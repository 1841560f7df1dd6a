//! The slot of each pair's mirror image.

use tch::Tensor;

use crate::base::{Error, Result};
use crate::cpu;
use crate::cuda::{self, Queue};
use crate::request::{Argument, FoundPairs};

pub(crate) fn no_reverse(obstacle: &str) -> Error {
    Error::argument("reverse", "a full, sorted list that has every pair's mirror image", obstacle)
}

/// For a full, sorted list. No shifts are needed: the images of `(j, i)` come in the opposite
/// order to those of `(i, j)`.
pub(crate) fn reverse_slots(
    pairs: &Tensor,
    status: &Tensor,
    type_cutoffs: Option<&Tensor>,
) -> Result<Tensor> {
    let found = FoundPairs::new(pairs, status)?;
    type_cutoffs.map_or(Ok(()), require_symmetric)?;
    match Queue::on(found.device)? {
        Some(queue) => cuda::reverse_slots(&found, &queue),
        None => cpu::reverse_slots(&found),
    }
}

/// Reading a table on a GPU waits, so a capture has to take it on trust.
fn require_symmetric(table: &Tensor) -> Result<()> {
    let argument = Argument::new("type_cutoffs", table)?;
    if Queue::is_capturing(argument.device)? {
        return Ok(());
    }
    let table = argument.plain(argument.float_kind()?)?;
    let is_symmetric = table.f_allclose(&table.f_tr()?, 0.0, 0.0, true)?;
    if is_symmetric { Ok(()) } else { Err(no_reverse("type_cutoffs that are not symmetric")) }
}
