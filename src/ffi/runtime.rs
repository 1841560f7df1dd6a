//! `csrc/torch/runtime.cpp`: the pieces of libtorch's state that tch does not expose.

use std::ffi::{c_char, c_long, c_void};

use torch_sys::C_tensor;

use super::thrown::Thrown;

/// Unless `strided` is set, nothing else is.
#[repr(C)]
#[derive(Default)]
pub(crate) struct Description {
    pub sizes: [i64; 3],
    pub dimensions: i64,
    pub device_index: i32,
    pub scalar_type: i32,
    pub on_cpu: bool,
    pub on_cuda: bool,
    pub strided: bool,
    /// Its memory holds its values in order, with no lazy negation.
    pub plain: bool,
    pub wants_gradient: bool,
}

unsafe extern "C" {
    pub fn tchn_describe(tensor: *const C_tensor, description: &mut Description) -> Thrown;
    pub safe fn tchn_scalar_type_name(scalar_type: i32) -> *const c_char;
    pub safe fn tchn_deterministic() -> bool;
    pub safe fn tchn_set_deterministic(on: bool);
    pub fn tchn_warn(message: *const c_char) -> Thrown;
    pub safe fn tchn_torch_cuda_loaded() -> bool;
    pub safe fn tchn_torch_cuda_version() -> c_long;
    pub safe fn tchn_torch_version() -> *const c_char;
    pub fn tchn_storage_identity(tensor: *const C_tensor) -> *const c_void;
    pub fn tchn_watch_new(tensor: *const C_tensor) -> *mut c_void;
    pub fn tchn_watch_expired(watch: *const c_void) -> bool;
    pub fn tchn_watch_unwritten(watch: *const c_void, alias: *const C_tensor) -> bool;
    pub fn tchn_watch_free(watch: *mut c_void);
    /// Null if inference mode is off already.
    pub safe fn tchn_leave_inference_mode() -> *mut c_void;
    pub fn tchn_restore_inference_mode(guard: *mut c_void);
}
