//! How a C++ exception reaches Rust.

use std::ffi::{CStr, c_char};

use crate::base::{Error, Result};

/// What a function wrapped in the shim's `guarded` returns: null, or an exception's text.
#[repr(transparent)]
#[must_use]
pub(crate) struct Thrown(*mut c_char);

impl Thrown {
    pub fn into_result(self) -> Result<()> {
        if self.0.is_null() {
            return Ok(());
        }
        // SAFETY: only the shim makes a `Thrown`, from `strdup`, and `self` is consumed here.
        unsafe {
            let error = Error::from_torch(&text(self.0));
            libc::free(self.0.cast());
            Err(error)
        }
    }
}

/// # Safety
/// `pointer` is a live C string.
pub(crate) unsafe fn text(pointer: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
}
