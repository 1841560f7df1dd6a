//! The kernels of the lists that follow from another list. They run below autograd.

use tch::Tensor;

use super::declared::pairs_results;
use super::search::finish;
use super::values::{Arguments, Reply};
use crate::base::Result;
use crate::engine;
use crate::request::{Argument, FoundPairs, ListTensors, SortedRows, Within};
use crate::status::NeighborStatus;

/// The capacity and `check` of an operator that has them, from `place` on.
fn padding(arguments: Arguments, place: usize) -> Result<(Option<usize>, Option<bool>)> {
    Ok((arguments.count(place, "capacity")?, arguments.bool(place + 1)))
}

/// Sizes come as the shapes of tensors, since `torch.jit.trace` would make a number a constant.
fn length(name: &'static str, rows: &Tensor) -> Result<usize> {
    let rows = Argument::new(name, rows)?;
    rows.shape()
        .first()
        .map(|&length| length as usize)
        .ok_or_else(|| rows.wrong_shape("[atoms, 3]"))
}

fn within(
    arguments: Arguments,
    (capacity, check): (Option<usize>, Option<bool>),
    origins: Option<bool>,
    reply: &mut Reply,
) -> Result<()> {
    let atoms = length("positions", arguments.required(6, "positions")?)?;
    let list = ListTensors {
        pairs: arguments.required(0, "pairs")?,
        deltas: arguments.required(1, "deltas")?,
        distances: arguments.required(2, "distances")?,
        status: arguments.required(3, "status")?,
        shifts: arguments.tensor(4),
        offsets: arguments.tensor(5),
        ends: [atoms, arguments.tensor(7).map_or(Ok(atoms), |points| length("points", points))?],
    };
    let job = Within::new(list, arguments.float(8).unwrap_or(f64::NAN), capacity)?;
    let job = Within { wants_origins: origins == Some(true), ..job };
    let (shorter, status) = engine::within(&job, NeighborStatus::bound_to(list.status)?.as_ref())?;
    reply.tensors(pairs_results(&shorter.outputs).into_iter().flatten().chain(&shorter.origins));
    finish(status, &shorter.outputs.status, check)
}

pub(super) fn exact_within(arguments: Arguments, reply: &mut Reply) -> Result<()> {
    within(arguments, (None, None), arguments.bool(9), reply)
}

pub(super) fn padded_within(arguments: Arguments, reply: &mut Reply) -> Result<()> {
    within(arguments, padding(arguments, 9)?, arguments.bool(11), reply)
}

pub(super) fn triplets(arguments: Arguments, reply: &mut Reply) -> Result<()> {
    let (pairs, source) = (arguments.required(0, "pairs")?, arguments.required(1, "status")?);
    let (offsets, (capacity, check)) = (arguments.required(2, "offsets")?, padding(arguments, 3)?);
    let job = SortedRows::new(FoundPairs::new(pairs, source)?, offsets, capacity)?;
    let (outputs, status) = engine::triplets(&job, NeighborStatus::bound_to(source)?.as_ref())?;
    reply.tensors([&outputs.slots, &outputs.status]);
    finish(status, &outputs.status, check)
}
