//! The Rust side of the torch operators, whose schemas are in `csrc/torch/operators.cpp`.

mod boundary;
mod control;
mod lists;
mod nnpops;
mod search;

use once_cell::sync::OnceCell;

use crate::dispatch;
use crate::error::{Error, Result};
use crate::ffi::operators::*;
use crate::pullback::Pullback;
use crate::reverse::reverse_slots;
use boundary::answer;

/// Makes the `tch_neighbors` operators known to libtorch. Call it before `CModule::load`.
///
/// Calling it again, or beside the shared library, does nothing.
pub fn register() -> Result<()> {
    static REGISTERED: OnceCell<()> = OnceCell::new();
    let callbacks = Callbacks {
        search: search::serve,
        pull_back,
        reverse,
        nnpops: nnpops::serve,
        control: control::serve,
    };
    crate::ffi::torch_cuda::keep_linked();
    // SAFETY: the cell lets one thread in, and C++ copies the callbacks.
    REGISTERED.get_or_try_init(|| unsafe { tchn_register(&callbacks) }.into_result()).copied()
}

/// Also provides `neighbors::getNeighborPairs`, so that models saved against NNPOps load unchanged.
///
/// If NNPOps itself is already loaded, its operator stays. Do not load NNPOps afterwards: it would
/// define the name a second time, which libtorch treats as fatal.
pub fn register_nnpops() -> Result<()> {
    static REGISTERED: OnceCell<()> = OnceCell::new();
    register()?;
    // SAFETY: the cell lets one thread in, and the callbacks are set.
    REGISTERED.get_or_try_init(|| unsafe { tchn_register_nnpops() }.into_result()).copied()
}

fn count(argument: &'static str, value: i64) -> Result<usize> {
    value.try_into().map_err(|_| Error::argument(argument, "zero or more", value))
}

extern "C" fn pull_back(call: &PullbackCall, reply: Reply) {
    answer(reply, |reply| {
        let [grad_deltas, grad_distances, shifts, batch] =
            [&call.grad_deltas, &call.grad_distances, &call.shifts, &call.batch]
                .map(Lent::optional);
        let (positions, cells) = dispatch::pull_back(&Pullback {
            grad_deltas: grad_deltas.as_ref(),
            grad_distances: grad_distances.as_ref(),
            pairs: &call.pairs.required(),
            deltas: &call.deltas.required(),
            distances: &call.distances.required(),
            status: &call.status.required(),
            shifts: shifts.as_ref(),
            batch: batch.as_ref(),
            atoms: call.atoms,
            cells: call.cells,
        })?;
        reply.push(&positions);
        reply.push(&cells);
        Ok(())
    });
}

extern "C" fn reverse(call: &ReverseCall, reply: Reply) {
    answer(reply, |reply| {
        reply.push(&reverse_slots(&call.pairs.required(), &call.status.required())?);
        Ok(())
    });
}
