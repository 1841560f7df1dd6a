//! `csrc/torch/bridge.cpp` and `autograd.cpp`: how torch's dispatcher calls Rust.

use std::ffi::{c_char, c_void};

use torch_sys::C_tensor;

use super::thrown::Thrown;

/// An argument or a result of an operator. It borrows what it points to.
#[repr(C, u8)]
#[allow(dead_code, reason = "C++ makes some, and reads others")]
#[derive(Clone, Copy)]
pub(crate) enum Value {
    Absent,
    Bool(bool),
    /// Also a dtype.
    Int(i64),
    Float(f64),
    Tensor(*const C_tensor),
    /// What a `ListState` holds.
    List(*mut c_void),
    Text(*const u8, usize),
}

/// The exception that an operator raises, if any. Its one result is then the message.
#[repr(u8)]
#[derive(Clone, Copy)]
pub(crate) enum Outcome {
    Fine,
    ValueError,
    TypeError,
    OutOfMemory,
    Error,
}

/// How an operator is differentiated.
#[repr(u8)]
#[derive(Clone, Copy)]
pub(crate) enum Derivative {
    /// It runs above autograd, which sees the operators that it calls.
    Composite,
    /// Its results are integers.
    Constant,
    /// It reads or changes the library's state, out of every tracer's sight.
    Hidden,
    Search,
    Checked,
    PairVectors,
    PairGradients,
    PairTangents,
    Within,
}

/// `serve` runs a `kernel`, and hands each result to `tchn_reply`. The other two are the kernels of
/// a `ListState`, whose list `drop_list` frees.
#[repr(C)]
pub(crate) struct Callbacks {
    pub serve: unsafe extern "C" fn(
        kernel: *const c_void,
        arguments: *const Value,
        count: usize,
        reply: *mut c_void,
    ) -> Outcome,
    pub drop_list: unsafe extern "C" fn(list: *mut c_void),
    pub new_list: *const c_void,
    pub count_rebuilds: *const c_void,
}

unsafe extern "C" {
    pub fn tchn_is_defined(name: *const c_char) -> bool;
    /// Fails unless another copy of the library has defined an operator with this very schema.
    pub fn tchn_require_defined(schema: *const c_char) -> Thrown;
    pub fn tchn_open_bridge(callbacks: &Callbacks, define_list: bool) -> Thrown;
    /// An operator that `waits` for the GPU is kept out of a compiler's CUDA graphs.
    pub fn tchn_define(
        space: *const c_char,
        schema: *const c_char,
        kernel: *const c_void,
        derivative: Derivative,
        waits: bool,
    ) -> Thrown;
    pub fn tchn_reply(reply: *mut c_void, result: &Value);
    /// Gives every argument of an operator that returns a list, and takes the `wanted` first.
    pub fn tchn_call(
        name: *const c_char,
        arguments: *const Value,
        count: usize,
        results: *const *mut C_tensor,
        wanted: usize,
    ) -> Thrown;
    /// As `tchn_attach`. `longer` and `shorter` each are a list's deltas and distances.
    pub fn tchn_attach_within(
        longer: *const *const C_tensor,
        shorter: *const *const C_tensor,
        origins: *const C_tensor,
        status: *const C_tensor,
    ) -> Thrown;
    /// For Rust callers, who go past the dispatcher. All but the positions, the pairs and their
    /// vectors may be null.
    pub fn tchn_attach(
        positions: *const C_tensor,
        cell: *const C_tensor,
        batch: *const C_tensor,
        pairs: *const C_tensor,
        deltas: *const C_tensor,
        distances: *const C_tensor,
        status: *const C_tensor,
        shifts: *const C_tensor,
        queries: *const C_tensor,
        query_batch: *const C_tensor,
    ) -> Thrown;
}
