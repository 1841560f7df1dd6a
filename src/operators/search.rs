//! The operators that search.

use tch::Kind;

use super::boundary::answer;
use super::{count, lists};
use crate::cells::cell_list;
use crate::dispatch;
use crate::error::{Error, Result};
use crate::ffi::operators::{Format, Lent, Reply, SearchCall, Size};
use crate::options::Options;
use crate::request::Request;
use crate::system::{Pbc, System};

/// Runs below autograd, which the C++ side has seen to.
pub(super) extern "C" fn serve(call: &SearchCall, reply: Reply) {
    answer(reply, |reply| {
        let positions = call.positions.required();
        let [cell, pbc, batch, types, type_cutoffs, centers] =
            [&call.cell, &call.pbc, &call.batch, &call.types, &call.type_cutoffs, &call.centers]
                .map(Lent::optional);
        let system = System {
            positions: &positions,
            cell: cell.as_ref(),
            pbc: choose_pbc(pbc.as_ref().map(Pbc::Tensor), call.pbc_mask)?,
            batch: batch.as_ref(),
            types: types.as_ref(),
            type_cutoffs: type_cutoffs.as_ref(),
            centers: centers.as_ref(),
        };
        let (status_tensor, status) = if call.format == Format::Cells {
            let (cells, status) = cell_list(&system, call.cutoff)?.defer_all();
            let results = [
                &cells.order,
                &cells.starts,
                &cells.bins,
                &cells.status,
                &cells.wraps,
                &cells.grids,
            ];
            results.into_iter().for_each(|tensor| reply.push(tensor));
            (cells.status, status)
        } else {
            let check =
                if call.format == Format::Matrix { Request::for_matrix } else { Request::new };
            let mut request = check(&system, &options(call)?)?;
            let (mut outputs, status) = match call.size {
                Size::List => lists::with(call.capacity_or_list, |list| list.search(&mut request))?,
                _ => dispatch::search(&request, None)?,
            };
            outputs.keep_only_asked(&request);
            let always = [&outputs.pairs, &outputs.deltas, &outputs.distances, &outputs.status];
            always
                .into_iter()
                .chain(&outputs.shifts)
                .chain(&outputs.offsets)
                .for_each(|tensor| reply.push(tensor));
            (outputs.status, status)
        };
        status.bind(&status_tensor);
        if call.check { status.check() } else { Ok(()) }
    });
}

fn choose_pbc(tensor: Option<Pbc>, mask: i64) -> Result<Option<Pbc>> {
    match (tensor, mask) {
        (tensor, -1) => Ok(tensor),
        (None, 0..=7) => Ok(Some(Pbc::Axes([1, 2, 4].map(|bit| mask & bit != 0)))),
        _ => Err(Error::argument("pbc_mask", "-1, or 0 to 7 when there is no pbc", mask)),
    }
}

fn options(call: &SearchCall) -> Result<Options> {
    let index_dtype = match call.index_dtype {
        3 => Kind::Int,
        4 => Kind::Int64,
        other => {
            let got = crate::ffi::torch::dtype_name(other);
            return Err(Error::InvalidDtype {
                argument: "index_dtype",
                expected: "int32 or int64",
                got,
            });
        }
    };
    let size_name = if call.format == Format::Matrix { "width" } else { "capacity" };
    Ok(Options {
        capacity: (call.size == Size::Padded)
            .then(|| count(size_name, call.capacity_or_list))
            .transpose()?,
        full: call.full,
        shifts: call.shifts,
        index_dtype,
        sorted: call.sorted,
        min_cutoff: call.min_cutoff,
        self_pairs: call.self_pairs,
        max_neighbors: call
            .has_max_neighbors
            .then(|| count("max_neighbors", call.max_neighbors))
            .transpose()?,
        ..Options::new(call.cutoff)
    })
}
