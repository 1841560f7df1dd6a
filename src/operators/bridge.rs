//! Hands Rust functions to torch's dispatcher. No error or panic crosses except as an outcome.

use std::ffi::{CString, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::values::{Arguments, Kernel, Reply};
use super::{failure, lists};
use crate::base::{Error, Result};
use crate::engine::List;
use crate::ffi::bridge::*;

unsafe extern "C" fn serve(
    kernel: *const c_void,
    values: *const Value,
    count: usize,
    reply: *mut c_void,
) -> Outcome {
    // SAFETY: the bridge hands back a `Kernel` of ours, with values and a reply for this call.
    let (kernel, arguments, mut reply) = unsafe {
        let arguments = Arguments::new(std::slice::from_raw_parts(values, count));
        (std::mem::transmute::<*const c_void, Kernel>(kernel), arguments, Reply::new(reply))
    };
    let error = match catch_unwind(AssertUnwindSafe(|| kernel(arguments, &mut reply))) {
        Ok(Ok(())) => return Outcome::Fine,
        Ok(Err(error)) => error,
        Err(_) => Error::Torch { message: "tch-neighbors panicked; please report this".into() },
    };
    let outcome = match error {
        Error::InvalidArgument { .. } => Outcome::ValueError,
        Error::InvalidDtype { .. } => Outcome::TypeError,
        Error::OutOfMemory { .. } => Outcome::OutOfMemory,
        _ => Outcome::Error,
    };
    reply.text(&error.to_string());
    failure::record(error);
    outcome
}

unsafe extern "C" fn drop_list(list: *mut c_void) {
    // SAFETY: `Reply::list` boxed it, and its one `ListState` is being destroyed.
    drop(unsafe { Box::from_raw(list.cast::<List>()) });
}

fn c_text(text: &str) -> CString {
    CString::new(text).unwrap_or_default()
}

pub(super) fn is_defined(name: &str) -> bool {
    // SAFETY: a live C string.
    unsafe { tchn_is_defined(c_text(name).as_ptr()) }
}

pub(super) fn require_defined(schema: &str) -> Result<()> {
    // SAFETY: a live C string.
    unsafe { tchn_require_defined(c_text(schema).as_ptr()) }.into_result()
}

/// # Safety
/// This comes before any `define`, and on one thread at a time.
pub(super) unsafe fn open(define_list: bool) -> Result<()> {
    let [new_list, count_rebuilds] =
        [lists::new, lists::rebuilds].map(|kernel: Kernel| kernel as *const c_void);
    // SAFETY: the caller's promise, and C++ copies the callbacks.
    unsafe {
        tchn_open_bridge(&Callbacks { serve, drop_list, new_list, count_rebuilds }, define_list)
    }
    .into_result()
}

pub(super) fn define(
    space: &str,
    schema: &str,
    kernel: Kernel,
    derivative: Derivative,
    waits: bool,
) -> Result<()> {
    let (space, schema) = (c_text(space), c_text(schema));
    // SAFETY: live C strings, and the kind of kernel that `serve` expects.
    unsafe { tchn_define(space.as_ptr(), schema.as_ptr(), kernel as _, derivative, waits) }
        .into_result()
}
