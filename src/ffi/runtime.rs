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

/// Each thread numbers the autograd nodes that it makes, in order.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct NodeName {
    pub thread: u64,
    pub number: u64,
}

/// Where autograd is on this thread.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Moment {
    /// The next node that this thread will make.
    pub next: NodeName,
    /// The node that is running, in a backward pass.
    pub running: NodeName,
    /// Which backward pass this is, or -1.
    pub backward_pass: i32,
    /// Whether saved tensors go through hooks, as in a checkpoint that is not reentrant.
    pub has_hooks: bool,
}

unsafe extern "C" {
    /// This one is in `autograd.cpp`.
    pub safe fn tchn_autograd_moment(moment: &mut Moment);
    pub fn tchn_describe(tensor: *const C_tensor, description: &mut Description) -> Thrown;
    pub fn tchn_empty_on_gpu(
        sizes: *const i64,
        dimensions: usize,
        scalar_type: i32,
        device_index: i32,
        made: &mut *mut C_tensor,
    ) -> Thrown;
    pub fn tchn_hide_last_element(vector: *const C_tensor);
    pub fn tchn_element_of_storage(
        tensor: *const C_tensor,
        offset: i64,
        made: &mut *mut C_tensor,
    ) -> Thrown;
    pub safe fn tchn_scalar_type_name(scalar_type: i32) -> *const c_char;
    pub safe fn tchn_deterministic() -> bool;
    pub safe fn tchn_set_deterministic(on: bool);
    pub fn tchn_warn(message: *const c_char) -> Thrown;
    pub safe fn tchn_torch_cuda_loaded() -> bool;
    pub safe fn tchn_torch_cuda_version() -> c_long;
    pub safe fn tchn_torch_version() -> *const c_char;
    /// Fails unless the libtorch in this process is of the release that we were built for.
    pub safe fn tchn_require_torch_release() -> Thrown;
    pub fn tchn_storage_identity(tensor: *const C_tensor) -> *const c_void;
    pub fn tchn_watch_new(tensor: *const C_tensor) -> *mut c_void;
    pub fn tchn_watch_expired(watch: *const c_void) -> bool;
    pub fn tchn_watch_unwritten(watch: *const c_void, alias: *const C_tensor) -> bool;
    pub fn tchn_watch_free(watch: *mut c_void);
    /// Null if inference mode is off already.
    pub safe fn tchn_leave_inference_mode() -> *mut c_void;
    pub fn tchn_restore_inference_mode(guard: *mut c_void);
}
