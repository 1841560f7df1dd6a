//! The kernels of a `ListState`.

use std::sync::{MutexGuard, PoisonError};

use super::values::{Arguments, Reply};
use crate::base::limits::MAX_PAIRS;
use crate::base::{Error, Result};
use crate::engine::List;

pub(super) fn list<'a>(arguments: Arguments<'a>, place: usize) -> Result<MutexGuard<'a, List>> {
    Ok(arguments.list(place)?.lock().unwrap_or_else(PoisonError::into_inner))
}

/// Takes the skin, and a capacity to start with.
pub(super) fn new(arguments: Arguments, reply: &mut Reply) -> Result<()> {
    let mut list = List::with_skin(arguments.float(0).unwrap_or(0.0))?;
    match arguments.count(1, "capacity")? {
        Some(capacity @ ..=MAX_PAIRS) => list.planner.start_with(capacity),
        Some(more) => return Err(Error::argument("capacity", format!("0 to {MAX_PAIRS}"), more)),
        None => {}
    }
    reply.list(list.into());
    Ok(())
}

pub(super) fn capacity(arguments: Arguments, reply: &mut Reply) -> Result<()> {
    list(arguments, 0)?.planner.capacity().into_iter().for_each(|slots| reply.count(slots));
    Ok(())
}

pub(super) fn check(arguments: Arguments, _: &mut Reply) -> Result<()> {
    list(arguments, 0)?.planner.finish()
}

pub(super) fn freeze(arguments: Arguments, _: &mut Reply) -> Result<()> {
    list(arguments, 0).map(|mut list| list.planner.set_frozen(arguments.bool(1) == Some(true)))
}

pub(super) fn frozen(arguments: Arguments, reply: &mut Reply) -> Result<()> {
    list(arguments, 0).map(|list| reply.bool(list.planner.frozen))
}

pub(super) fn rebuilds(arguments: Arguments, reply: &mut Reply) -> Result<()> {
    list(arguments, 0)?.rebuilds().map(|rebuilds| reply.count(rebuilds))
}

pub(super) fn reserve(arguments: Arguments, _: &mut Reply) -> Result<()> {
    let pairs = arguments.count(1, "pairs")?.unwrap_or(0);
    list(arguments, 0).map(|mut list| list.planner.reserve(pairs))
}
