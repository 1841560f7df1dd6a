//! `csrc/torch/package.cpp`: torch's loader of AOTInductor packages.

use std::ffi::{c_char, c_void};

use torch_sys::C_tensor;

use super::thrown::Thrown;

unsafe extern "C" {
    /// `gpu` is -1 for the CPU.
    pub fn tchn_package_load(path: *const c_char, gpu: i32, package: &mut *mut c_void) -> Thrown;
    /// Lends each output in turn to `take`.
    pub fn tchn_package_run(
        package: *mut c_void,
        inputs: *const *const C_tensor,
        count: usize,
        outputs: *mut c_void,
        take: unsafe extern "C" fn(outputs: *mut c_void, output: *mut C_tensor),
    ) -> Thrown;
    pub fn tchn_package_free(package: *mut c_void) -> Thrown;
}
