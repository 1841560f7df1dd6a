//! The kernels of the searches, and of what follows from a list. They run below autograd.

use tch::Tensor;

use super::declared;
use super::values::{Arguments, Reply};
use crate::base::Result;
use crate::engine;
use crate::layout::Outputs;
use crate::request::{Format, Options, Queries, Request, System};
use crate::status::NeighborStatus;

/// The shared arguments follow the `leading` ones, which start with the positions and the cutoff.
fn read(arguments: Arguments<'_>, leading: usize) -> Result<(System<'_>, Options)> {
    let (positions, cutoff) = (arguments.required(0, "positions")?, arguments.float(1));
    declared::read(positions, cutoff.unwrap_or(f64::NAN), arguments.after(leading))
}

pub(super) fn finish(status: NeighborStatus, tensor: &Tensor, check: Option<bool>) -> Result<()> {
    status.bind(tensor);
    if check == Some(true) { status.check() } else { Ok(()) }
}

fn answer(
    request: &Request,
    (mut outputs, status): (Outputs, NeighborStatus),
    check: Option<bool>,
    reply: &mut Reply,
) -> Result<()> {
    outputs.keep_only_asked(request);
    match request.format {
        Format::Matrix => reply.tensors(declared::matrix_results(&outputs).into_iter().flatten()),
        _ => reply.tensors(declared::pairs_results(&outputs).into_iter().flatten()),
    }
    finish(status, &outputs.status, check)
}

fn search(request: Request, check: Option<bool>, reply: &mut Reply) -> Result<()> {
    answer(&request, engine::search(&request)?, check, reply)
}

pub(super) fn exact_pairs(arguments: Arguments, reply: &mut Reply) -> Result<()> {
    let (system, options) = read(arguments, 2)?;
    search(Request::new(&system, &options)?, None, reply)
}

pub(super) fn padded_pairs(arguments: Arguments, reply: &mut Reply) -> Result<()> {
    let ((system, options), capacity) = (read(arguments, 4)?, arguments.count(2, "capacity")?);
    search(Request::new(&system, &Options { capacity, ..options })?, arguments.bool(3), reply)
}

pub(super) fn exact_matrix(arguments: Arguments, reply: &mut Reply) -> Result<()> {
    let (system, options) = read(arguments, 2)?;
    search(Request::for_matrix(&system, &options, None)?, None, reply)
}

pub(super) fn padded_matrix(arguments: Arguments, reply: &mut Reply) -> Result<()> {
    let ((system, options), width) = (read(arguments, 4)?, arguments.count(2, "width")?);
    search(Request::for_matrix(&system, &options, width)?, arguments.bool(3), reply)
}

/// The queries come first, and their batch is the last of the `leading` arguments.
fn two_sets(arguments: Arguments, leading: usize, capacity: Option<usize>) -> Result<Request> {
    let (positions, batch) = (arguments.required(0, "queries")?, arguments.tensor(leading - 1));
    let (points, cutoff) = (arguments.required(1, "points")?, arguments.float(2));
    let (points, options) =
        declared::read(points, cutoff.unwrap_or(f64::NAN), arguments.after(leading))?;
    Request::for_two_sets(&Queries { positions, batch }, &points, &Options { capacity, ..options })
}

pub(super) fn exact_cross(arguments: Arguments, reply: &mut Reply) -> Result<()> {
    search(two_sets(arguments, 4, None)?, None, reply)
}

pub(super) fn padded_cross(arguments: Arguments, reply: &mut Reply) -> Result<()> {
    search(two_sets(arguments, 6, arguments.count(3, "capacity")?)?, arguments.bool(4), reply)
}

pub(super) fn list_pairs(arguments: Arguments, reply: &mut Reply) -> Result<()> {
    let (system, options) = read(arguments, 4)?;
    let mut request = Request::new(&system, &options)?;
    let found = arguments.list(2)?.search(&mut request)?;
    answer(&request, found, arguments.bool(3), reply)
}

pub(super) fn cell_list(arguments: Arguments, reply: &mut Reply) -> Result<()> {
    let (system, options) = read(arguments, 3)?;
    let (cells, status) = engine::cell_list(&system, options.cutoff)?;
    reply.tensors(declared::cells_results(&cells).into_iter().flatten());
    finish(status, &cells.status, arguments.bool(2))
}

pub(super) fn system_offsets(arguments: Arguments, reply: &mut Reply) -> Result<()> {
    let (pairs, status) = (arguments.required(0, "pairs")?, arguments.required(1, "status")?);
    let (batch, systems) = (arguments.tensor(2), arguments.count(3, "systems")?.unwrap_or(0));
    engine::system_offsets(pairs, status, batch, systems).map(|offsets| reply.tensors([&offsets]))
}

pub(super) fn reverse_pairs(arguments: Arguments, reply: &mut Reply) -> Result<()> {
    let (pairs, status) = (arguments.required(0, "pairs")?, arguments.required(1, "status")?);
    engine::reverse_slots(pairs, status, arguments.tensor(2)).map(|slots| reply.tensors([&slots]))
}
