//! Calls one of our own operators through the dispatcher, where autograd and transforms see it.

use std::ffi::CStr;

use tch::Tensor;

use super::failure;
use crate::base::Result;
use crate::ffi::bridge::{Value, tchn_call};

/// The first `N` tensors of the list that the operator returns.
///
/// # Safety
/// The values are all of the operator's arguments, of its schema's types, and their tensors live.
pub(super) unsafe fn call<const N: usize>(name: &CStr, values: &[Value]) -> Result<[Tensor; N]> {
    let mut results = std::array::from_fn(|_| Tensor::new());
    let targets = results.each_mut().map(Tensor::as_mut_ptr);
    // SAFETY: the caller's promise, and each target is a live tensor of our own.
    let thrown =
        unsafe { tchn_call(name.as_ptr(), values.as_ptr(), values.len(), targets.as_ptr(), N) };
    thrown.into_result().map_err(failure::typed).map(|()| results)
}
