//! The kernels that take a status tensor.

use super::values::{Arguments, Reply};
use crate::base::Result;
use crate::status::{NeighborStatus, flush_unread};

fn status(arguments: Arguments, place: usize) -> Result<NeighborStatus> {
    NeighborStatus::watch(arguments.required(place, "status")?)
}

pub(super) fn checked(arguments: Arguments, reply: &mut Reply) -> Result<()> {
    status(arguments, 1)?.check()?;
    let value = arguments.required(0, "value")?;
    let mut copy = value.f_empty_like()?;
    copy.f_copy_(value)?;
    reply.tensors([&copy]);
    Ok(())
}

/// Answers whether the outcome is fine for good.
pub(super) fn check(arguments: Arguments, reply: &mut Reply) -> Result<()> {
    let status = status(arguments, 0)?;
    status.check().map(|()| reply.bool(status.is_bound() && status.is_settled()))
}

/// Answers false while the outcome is pending.
pub(super) fn poll(arguments: Arguments, reply: &mut Reply) -> Result<()> {
    reply.bool(status(arguments, 0)?.poll()?.is_ready());
    Ok(())
}

pub(super) fn reset(arguments: Arguments, _: &mut Reply) -> Result<()> {
    status(arguments, 0)?.reset()
}

/// For a copy of a status, a tensor that stands for its contents at this point of the stream.
pub(super) fn snapshot(arguments: Arguments, reply: &mut Reply) -> Result<()> {
    let status = status(arguments, 0)?;
    if !status.is_bound() {
        let snapshot = arguments.required(0, "status")?.f_alias_copy()?;
        status.bind(&snapshot);
        reply.tensors([&snapshot]);
    }
    Ok(())
}

pub(super) fn unread_failures(_: Arguments, reply: &mut Reply) -> Result<()> {
    flush_unread().iter().for_each(|warning| _ = reply.text(warning));
    Ok(())
}
