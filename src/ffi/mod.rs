//! What Rust shares with `csrc`. `make generate` derives the headers in `csrc/abi` from it.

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

mod algorithm;
pub(crate) mod bridge;
mod declared;
pub(crate) mod derivatives;
pub(crate) mod derive;
pub(crate) mod driver;
pub(crate) mod kernels;
pub(crate) mod package;
#[allow(dead_code, reason = "C++ reads them")]
mod places;
pub(crate) mod runtime;
mod thrown;
pub(crate) mod torch_cuda;

pub use algorithm::Algorithm;
pub(crate) use declared::{Addresses, Settings};
pub(crate) use thrown::text;

/// Keeps `libtorch_cuda` linked into any program that calls this.
pub(crate) fn keep_cuda_linked() {
    if cfg!(links_torch_cuda) {
        // SAFETY: it only takes a function's address.
        std::hint::black_box(unsafe { torch_cuda::tchn_torch_cuda_anchor() });
    }
}
