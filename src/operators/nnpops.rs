//! NNPOps' `getNeighborPairs`, in its conventions, on our search.

use tch::{Device, Kind, Scalar, Tensor};

use super::call::call;
use super::values::{Arguments, Reply};
use crate::base::limits::MAX_ATOMS;
use crate::base::{Error, Report, Result};
use crate::cuda::Queue;
use crate::engine;
use crate::ffi::bridge::Value;
use crate::layout::Outputs;
use crate::request::{Argument, Format, Options, Request, System};
use crate::torch::is_deterministic;

/// The search reaches this much further, for pairs that only their rounding brings within the
/// cutoff. In float32 it covers atoms up to a thousand cutoffs apart.
const WIDENING: f64 = 1.0 + 1.0 / 1024.0;

/// Runs above autograd, so the rearranging below is differentiable by itself.
pub(super) fn get_neighbor_pairs(arguments: Arguments, reply: &mut Reply) -> Result<()> {
    let (positions, box_vectors) =
        (arguments.required(0, "positions")?, arguments.required(3, "box_vectors")?);
    let max_num_pairs = arguments.int(2).unwrap_or(0);
    let values = [
        Value::Tensor(positions.as_ptr()),
        Value::Float(arguments.float(1).unwrap_or(0.0)),
        Value::Int(max_num_pairs),
        Value::Bool(arguments.bool(4) == Some(true)),
        Value::Tensor(box_vectors.as_ptr()),
        Value::Absent,
        Value::Bool(false),
    ];
    // SAFETY: that is the operator's schema, and the tensors outlive this call.
    let [pairs, deltas, distances, status] =
        unsafe { call(c"tch_neighbors::nnpops_search", &values) }?;
    let slots = slots_for(positions.size()[0], max_num_pairs)?;
    let count = status.f_select(0, Report::COUNT_WORD)?;
    let found = status.f_narrow(0, Report::REQUIRED_WORD, 1)?;
    let found = found.f_clamp_max(i64::from(i32::MAX))?.f_to_kind(Kind::Int)?;
    let arranged = arrange([&pairs, &deltas, &distances], &count, slots, max_num_pairs == -1)?;
    reply.tensors(arranged.iter().chain([&found]));
    Ok(())
}

fn slots_for(atoms: i64, max_num_pairs: i64) -> Result<i64> {
    match max_num_pairs {
        -1 => Ok(atoms.saturating_mul(atoms - 1) / 2),
        slots @ 1.. => Ok(slots),
        other => Err(Error::argument("max_num_neighbors", "a positive number or -1", other)),
    }
}

/// Their pairs and their rounding, with the results of our own searches. It runs below autograd.
pub(super) fn search(arguments: Arguments, reply: &mut Reply) -> Result<()> {
    let (positions, box_vectors) =
        (arguments.required(0, "positions")?, arguments.required(4, "box_vectors")?);
    let (cutoff, check_errors) =
        (arguments.float(1).unwrap_or(0.0), arguments.bool(3) == Some(true));
    if arguments.tensor(5).is_some() {
        return Err(Error::argument("batch", "none, as in NNPOps", "one"));
    }
    let argument = Argument::new("positions", positions)?;
    let atoms = argument.shape().first().copied().unwrap_or(0);
    let slots = slots_for(atoms, arguments.int(2).unwrap_or(0))?;
    if check_errors && Queue::is_capturing(argument.device)? {
        return Err(Error::argument("checkErrors", "false during graph capture", true));
    }
    let mut system = System::new(positions);
    let cell = Argument::new("box_vectors", box_vectors)?;
    if cell.shape().first() != Some(&0) {
        cell.require_shape(&[3, 3])?;
        if check_errors || cell.device == Device::Cpu {
            check_box(box_vectors, cutoff)?;
        }
        system = system.cell(box_vectors);
    }

    let options = Options::new(cutoff).capacity(slots as usize).index_dtype(Kind::Int);
    let options = options.shifts(system.cell.is_some());
    let mut request = Request::new(&system, &options)?;
    (request.format, request.truncate) = (Format::Unordered, true);
    (request.options.cutoff, request.minimum_image) = (cutoff * WIDENING, Some(cutoff));
    let (mut outputs, status) = engine::search(&request)?;
    round_as_they_do(&request, &mut outputs)?;
    if is_deterministic() {
        sort(&mut outputs)?;
    }
    if check_errors {
        status.check()?;
        let required = status.peek()?.map_or(0, |report| report.required);
        if required > slots {
            return Err(Error::TooManyPairs {
                required: required as usize,
                capacity: slots as usize,
            });
        }
    }
    let shifts = outputs.shifts.as_ref().filter(|_| arguments.bool(6) == Some(true));
    let Outputs { pairs, deltas, distances, status, .. } = &outputs;
    reply.tensors([pairs, deltas, distances, status].into_iter().chain(shifts));
    Ok(())
}

/// They subtract, and then reduce along c, b and a, all in the positions' type.
fn round_as_they_do(request: &Request, outputs: &mut Outputs) -> Result<()> {
    let (Some(cell), Some(shifts)) = (&request.inputs.cell, &outputs.shifts) else { return Ok(()) };
    let cell = if cell.device() == request.device {
        cell.f_detach()?.f_to_kind(request.kind)?
    } else {
        // Unlike a copy from the host, this neither waits nor spoils a capture.
        let entries = request.lattices().cell(0).into_iter().flat_map(|row| row.0);
        let entries =
            entries.map(|entry| Tensor::f_full([1], entry, (request.kind, request.device)));
        Tensor::f_cat(&entries.collect::<Result<Vec<_>, _>>()?, 0)?.f_view([3, 3])?
    };
    let positions = request.inputs.positions.f_detach()?;
    let at = |row| positions.f_index_select(0, &outputs.pairs.f_select(0, row)?);
    let mut deltas = at(1)?.f_sub(&at(0)?)?;
    for axis in [2, 1, 0] {
        deltas = deltas.f_add(&shifts.f_narrow(1, axis, 1)?.f_mul(&cell.f_select(0, axis)?)?)?;
    }
    outputs.deltas = deltas.f_masked_fill(&outputs.deltas.f_isnan()?, f64::NAN)?;
    outputs.distances =
        outputs.deltas.f_square()?.f_sum_dim_intlist(1, false, request.kind)?.f_sqrt()?;
    Ok(())
}

/// Into `tril_indices` order. It comes before autograd, whose sums follow the order of the slots.
fn sort(outputs: &mut Outputs) -> Result<()> {
    let pairs = outputs.pairs.f_to_kind(Kind::Int64)?;
    let own = Tensor::f_arange(outputs.slots as i64, (Kind::Int64, pairs.device()))?;
    let keys =
        pairs.f_select(0, 1)?.f_mul_scalar(MAX_ATOMS as i64)?.f_add(&pairs.f_select(0, 0)?)?;
    let keys = keys.f_masked_fill(&own.f_ge_tensor(&outputs.count()?)?, i64::MAX)?;
    let (_, order) = keys.f_sort_stable(true, 0, false)?;
    outputs.pairs = outputs.pairs.f_index_select(1, &order)?;
    for values in
        [&mut outputs.deltas, &mut outputs.distances].into_iter().chain(&mut outputs.shifts)
    {
        *values = values.f_index_select(0, &order)?;
    }
    Ok(())
}

/// Moves each pair to its slot, and fills the rest with -1 and NaN.
fn arrange(
    [pairs, deltas, distances]: [&Tensor; 3],
    count: &Tensor,
    slots: i64,
    triangular: bool,
) -> Result<[Tensor; 3]> {
    let (device, pairs) = (pairs.device(), pairs.f_flip([0])?);
    let own = Tensor::f_arange(distances.size()[0], (Kind::Int64, device))?;
    let mut target = own.shallow_clone();
    if triangular {
        let i = pairs.f_select(0, 0)?.f_to_kind(Kind::Int64)?;
        let row_start = i.f_mul(&i.f_sub_scalar(1)?)?.f_floor_divide_scalar(2)?;
        target = row_start.f_add(&pairs.f_select(0, 1)?)?.f_clamp_max(slots)?;
    }
    // Padding goes to one spare slot, which is then cut off.
    let target = target.f_masked_fill(&own.f_ge_tensor(count)?, slots)?;
    let place = |values: &Tensor, axis: i64, hole: Scalar| -> Result<Tensor> {
        let mut shape = values.size();
        shape[axis as usize] = slots + 1;
        let holes = Tensor::f_full(shape, hole, (values.kind(), device))?;
        Ok(holes.f_index_copy(axis, &target, values)?.f_narrow(axis, 0, slots)?.f_contiguous()?)
    };
    Ok([
        place(&pairs, 1, Scalar::int(-1))?,
        place(deltas, 0, f64::NAN.into())?,
        place(distances, 0, f64::NAN.into())?,
    ])
}

/// The minimum image is found by rounding along one axis at a time, which needs this form.
fn check_box(box_vectors: &Tensor, cutoff: f64) -> Result<()> {
    // A float32 box of "exactly twice the cutoff" may have been rounded down.
    const SLACK: f64 = 1.0 + 1e-6;
    let flat = box_vectors.f_detach()?.f_to_kind(Kind::Double)?.f_reshape([9])?;
    let v = Vec::<f64>::try_from(flat)?;
    let upper_is_zero = [1, 2, 5].iter().all(|&at| v[at] == 0.0);
    let is_wide = [0, 4, 8].iter().all(|&at| v[at] * SLACK >= 2.0 * cutoff);
    // They bound a tilt from above only.
    let is_reduced = [(0, 3), (0, 6), (4, 7)].iter().all(|&(a, b)| v[a] * SLACK >= 2.0 * v[b]);
    if upper_is_zero && is_wide && is_reduced {
        return Ok(());
    }
    let expected = "a reduced lower-triangular box, at least twice the cutoff on its diagonal";
    Err(Error::argument("box_vectors", expected, format!("{v:?}")))
}
