//! The kernels that take a status tensor.

use super::values::{Arguments, Reply};
use crate::base::Result;
use crate::status::{NeighborStatus, Watched, flush_unread};
use crate::torch::with_counted_writes;

fn watched(arguments: Arguments, place: usize) -> Result<Watched> {
    Watched::of(arguments.required(place, "status")?)
}

pub(super) fn checked(arguments: Arguments, reply: &mut Reply) -> Result<()> {
    watched(arguments, 1)?.statuses().try_for_each(NeighborStatus::check)?;
    let value = arguments.required(0, "value")?;
    let mut copy = value.f_empty_like()?;
    copy.f_copy_(value)?;
    reply.tensors([&copy]);
    Ok(())
}

/// Answers whether the outcome is fine for good.
pub(super) fn check(arguments: Arguments, reply: &mut Reply) -> Result<()> {
    let watched = watched(arguments, 0)?;
    watched.statuses().try_for_each(NeighborStatus::check)?;
    reply.bool(watched.contents.is_none() && watched.statuses().all(NeighborStatus::is_settled));
    Ok(())
}

/// Answers false while the outcome is pending.
pub(super) fn poll(arguments: Arguments, reply: &mut Reply) -> Result<()> {
    let mut is_ready = true;
    for status in watched(arguments, 0)?.statuses() {
        is_ready &= status.poll()?.is_ready();
    }
    reply.bool(is_ready);
    Ok(())
}

pub(super) fn reset(arguments: Arguments, _: &mut Reply) -> Result<()> {
    watched(arguments, 0)?.statuses().try_for_each(NeighborStatus::reset)
}

/// Unless the tensor is a search's own, one that stands for its contents as they are now.
pub(super) fn snapshot(arguments: Arguments, reply: &mut Reply) -> Result<()> {
    if let Some(contents) = watched(arguments, 0)?.contents {
        let status = arguments.required(0, "status")?;
        let snapshot = with_counted_writes(|| status.f_alias_copy())?;
        contents.bind(&snapshot);
        reply.tensors([&snapshot]);
    }
    Ok(())
}

pub(super) fn spare_count(arguments: Arguments, reply: &mut Reply) -> Result<()> {
    if let Some(count) = NeighborStatus::take_spare_count(arguments.required(0, "status")?)? {
        reply.tensors([&count]);
    }
    Ok(())
}

pub(super) fn unread_failures(_: Arguments, reply: &mut Reply) -> Result<()> {
    flush_unread().iter().for_each(|warning| _ = reply.text(warning));
    Ok(())
}
