//! The C and C++ in `csrc`, declared and lightly wrapped.

use std::ffi::{CStr, c_char};

use crate::error::{Error, Result};

/// Whether the CUDA kernels and the CUDA half of the shim are linked in.
pub(crate) const HAS_KERNELS: bool = cfg!(cuda_kernels);

/// Declares functions that exist only in a build with kernels. Every route to them first makes a
/// `cuda::Gpu` or tests [`HAS_KERNELS`].
macro_rules! cuda_functions {
    ($(pub fn $name:ident($($argument:ident: $kind:ty),* $(,)?) $(-> $result:ty)?;)*) => {
        #[cfg(cuda_kernels)]
        unsafe extern "C" {
            $(pub fn $name($($argument: $kind),*) $(-> $result)?;)*
        }
        $(
            #[cfg(not(cuda_kernels))]
            pub unsafe fn $name($(_: $kind),*) $(-> $result)? {
                unreachable!("built without CUDA kernels")
            }
        )*
    };
}

pub(crate) mod kernels;
pub(crate) mod operators;
pub(crate) mod torch;
pub(crate) mod torch_cuda;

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
