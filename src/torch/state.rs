//! Torch's switches, names and warnings.

use std::ffi::CString;

use tch::Tensor;

use crate::base::Result;
use crate::ffi::runtime::*;
use crate::ffi::text;

/// Sets torch's deterministic-algorithms switch, for which tch has no function.
pub fn use_deterministic_algorithms(on: bool) {
    tchn_set_deterministic(on);
}

pub(crate) fn is_deterministic() -> bool {
    tchn_deterministic()
}

pub(crate) fn autograd_moment() -> Moment {
    let mut moment = Moment::default();
    tchn_autograd_moment(&mut moment);
    moment
}

impl Moment {
    pub fn is_backward(self) -> bool {
        self.backward_pass >= 0
    }
}

/// Unlike tch's accessors, this accepts any tensor at all.
pub(crate) fn describe(tensor: &Tensor) -> Result<Description> {
    let mut description = Description::default();
    // SAFETY: the pointer is that of a live tensor.
    unsafe { tchn_describe(tensor.as_ptr(), &mut description) }.into_result()?;
    Ok(description)
}

pub(crate) fn dtype_name(scalar_type: i32) -> String {
    // SAFETY: torch returns a string literal for any number.
    unsafe { text(tchn_scalar_type_name(scalar_type)) }
}

/// The version of the libtorch headers that this crate was built with.
pub(crate) fn version() -> String {
    // SAFETY: a string literal.
    unsafe { text(tchn_torch_version()) }
}

pub(crate) fn warn(message: &str) -> Result<()> {
    let message = CString::new(message).unwrap_or_default();
    // SAFETY: a live C string.
    unsafe { tchn_warn(message.as_ptr()) }.into_result()
}
