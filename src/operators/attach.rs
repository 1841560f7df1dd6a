//! Gradients for a search that did not come through torch's dispatcher.

use std::ptr::null;

use tch::Tensor;

use crate::base::Result;
use crate::ffi::bridge::tchn_attach;
use crate::layout::Outputs;
use crate::request::System;

/// Makes the deltas and distances depend on the positions and the cell, where those want it. The
/// backward goes through an operator, so the operators must be registered before it runs.
pub(crate) fn attach(system: &System, outputs: &mut Outputs) -> Result<()> {
    let optional = |tensor: Option<&Tensor>| tensor.map_or(null(), Tensor::as_ptr);
    // SAFETY: each pointer is that of a live tensor, or null where the shim allows it.
    unsafe {
        tchn_attach(
            system.positions.as_ptr(),
            optional(system.cell),
            optional(system.batch),
            outputs.pairs.as_ptr(),
            outputs.deltas.as_mut_ptr(),
            outputs.distances.as_mut_ptr(),
            outputs.status.as_ptr(),
            optional(outputs.shifts.as_ref()),
        )
    }
    .into_result()
}
