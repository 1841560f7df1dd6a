//! Where each system's pairs start.

use tch::{Kind, Tensor};

use crate::base::limits::MAX_ATOMS;
use crate::base::{Error, Result};
use crate::cpu;
use crate::cuda::{self, Queue};
use crate::request::{Argument, FoundPairs};

/// For a list that is grouped by system. Without a batch, every atom is in system 0.
pub(crate) fn system_offsets(
    pairs: &Tensor,
    status: &Tensor,
    batch: Option<&Tensor>,
    systems: usize,
) -> Result<Tensor> {
    let found = FoundPairs::new(pairs, status)?;
    let least = found.slots.min(1);
    if !(least..=MAX_ATOMS).contains(&systems) {
        return Err(Error::argument("systems", format!("{least} to {MAX_ATOMS}"), systems));
    }
    let batch = batch.map(|batch| {
        let batch = Argument::new("batch", batch)?;
        let &[atoms] = batch.shape() else { return Err(batch.wrong_shape("[atoms]")) };
        batch.per_atom(Kind::Int64, atoms, found.device)
    });
    let batch = batch.transpose()?;
    match Queue::on(found.device)? {
        Some(queue) => cuda::system_offsets(&found, batch.as_ref(), systems, &queue),
        None => cpu::system_offsets(&found, batch.as_ref(), systems),
    }
}
