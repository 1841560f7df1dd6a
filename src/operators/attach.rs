//! Gradients for a call that did not come through torch's dispatcher.

use std::ptr::null;

use tch::Tensor;

use super::schemas::register;
use crate::base::Result;
use crate::ffi::bridge::{tchn_attach, tchn_attach_within};
use crate::layout::Outputs;
use crate::request::{Indices, Queries, System};

/// Makes fresh deltas and distances depend on the positions and the cell, where those want it.
pub(crate) fn attach(
    system: &System,
    indices: Indices,
    vectors: (&Tensor, &Tensor),
    status: Option<&Tensor>,
) -> Result<()> {
    attach_from(None, system, indices, vectors, status)
}

/// The same, and on the `queries` that `i` counts, if any. Those need a status.
pub(crate) fn attach_from(
    queries: Option<&Queries>,
    system: &System,
    indices: Indices,
    (deltas, distances): (&Tensor, &Tensor),
    status: Option<&Tensor>,
) -> Result<()> {
    // The backward goes through the operators.
    register()?;
    let optional = |tensor: Option<&Tensor>| tensor.map_or(null(), Tensor::as_ptr);
    // SAFETY: each pointer is that of a live tensor, or null where the shim allows it.
    unsafe {
        tchn_attach(
            system.positions.as_ptr(),
            optional(system.cell),
            optional(indices.batch),
            indices.pairs.as_ptr(),
            deltas.as_ptr(),
            distances.as_ptr(),
            optional(status),
            optional(indices.shifts),
            optional(queries.map(|queries| queries.positions)),
            optional(queries.and_then(|queries| queries.batch)),
        )
    }
    .into_result()
}

/// Makes the vectors of a fresh `shorter` list depend on those that they came from.
pub(crate) fn attach_within(longer: &Outputs, shorter: &Outputs, origins: &Tensor) -> Result<()> {
    let vectors = |list: &Outputs| [list.deltas.as_ptr(), list.distances.as_ptr()];
    let (from, to, status) = (vectors(longer), vectors(shorter), shorter.status.as_ptr());
    // SAFETY: each pointer is that of a live tensor.
    unsafe { tchn_attach_within(from.as_ptr(), to.as_ptr(), origins.as_ptr(), status) }
        .into_result()
}
