//! The kernels of a `ListState`.

use super::values::{Arguments, Reply};
use crate::base::limits::MAX_PAIRS;
use crate::base::{Error, Result};
use crate::cuda::Queue;
use crate::engine::List;
use crate::status::NeighborStatus;

/// Takes the skin, and a capacity to start with.
pub(super) fn new(arguments: Arguments, reply: &mut Reply) -> Result<()> {
    let list = List::with_skin(arguments.float(0).unwrap_or(0.0))?;
    match arguments.count(1, "capacity")? {
        Some(capacity @ ..=MAX_PAIRS) => list.planner(|planner| planner.start_with(capacity)),
        Some(more) => return Err(Error::argument("capacity", format!("0 to {MAX_PAIRS}"), more)),
        None => {}
    }
    reply.list(list);
    Ok(())
}

pub(super) fn capacity(arguments: Arguments, reply: &mut Reply) -> Result<()> {
    arguments
        .list(0)?
        .planner(|planner| planner.capacity())
        .into_iter()
        .for_each(|slots| reply.count(slots));
    Ok(())
}

pub(super) fn check(arguments: Arguments, _: &mut Reply) -> Result<()> {
    arguments.list(0)?.planner(|planner| planner.finish())
}

pub(super) fn freeze(arguments: Arguments, _: &mut Reply) -> Result<()> {
    arguments
        .list(0)
        .map(|list| list.planner(|planner| planner.set_frozen(arguments.bool(1) == Some(true))))
}

pub(super) fn may_grow(arguments: Arguments, reply: &mut Reply) -> Result<()> {
    arguments.list(0).map(|list| reply.bool(list.may_grow()))
}

pub(super) fn continue_checkpoint(arguments: Arguments, _: &mut Reply) -> Result<()> {
    arguments.list(0).map(List::continue_checkpoint)
}

/// Takes a search's status, and its number of atoms.
pub(super) fn follow(arguments: Arguments, _: &mut Reply) -> Result<()> {
    let (tensor, atoms) = (arguments.required(1, "status")?, arguments.count(2, "atoms")?);
    let (status, captured) =
        (NeighborStatus::watch(tensor)?, Queue::is_capturing(tensor.device())?);
    arguments.list(0).map(|list| list.follow(&status, atoms.unwrap_or(0), captured))
}

pub(super) fn rebuilds(arguments: Arguments, reply: &mut Reply) -> Result<()> {
    arguments.list(0)?.rebuilds().map(|rebuilds| reply.count(rebuilds))
}

pub(super) fn reserve(arguments: Arguments, _: &mut Reply) -> Result<()> {
    let pairs = arguments.count(1, "pairs")?.unwrap_or(0);
    arguments.list(0).map(|list| list.planner(|planner| planner.reserve(pairs)))
}
