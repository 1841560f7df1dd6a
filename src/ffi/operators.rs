//! The mirror of `csrc/torch/calls.h`, and the entry points of the operators and of autograd.

use std::ffi::{c_char, c_void};
use std::ptr::null;

use tch::Tensor;
use torch_sys::C_tensor;

use super::Thrown;

/// A tensor that C++ lends for the length of a call, or null.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub(crate) struct In(*const C_tensor);

impl In {
    pub fn of(tensor: Option<&Tensor>) -> Self {
        Self(tensor.map_or(null(), Tensor::as_ptr))
    }
}

/// An [`In`] that came from C++, within the call that it was lent for.
#[repr(transparent)]
pub(crate) struct Lent(*mut C_tensor);

impl Lent {
    pub fn optional(&self) -> Option<Tensor> {
        // SAFETY: only C++ makes a `Lent`, from a tensor that outlives the reference to it.
        (!self.0.is_null()).then(|| unsafe { Tensor::clone_from_ptr(self.0) })
    }

    /// An absent tensor becomes an undefined one, which the argument checks refuse.
    pub fn required(&self) -> Tensor {
        self.optional().unwrap_or_default()
    }
}

/// C++'s `Reply*`, which is valid until the callback returns.
#[repr(transparent)]
pub(crate) struct Reply(*mut c_void);

#[repr(i32)]
#[derive(Clone, Copy)]
pub(crate) enum Outcome {
    Fine,
    ValueError,
    TypeError,
    OutOfMemory,
    Error,
}

impl Reply {
    pub fn push(&mut self, tensor: &Tensor) {
        // SAFETY: both pointers are live.
        unsafe { tchn_reply_tensor(self.0, tensor.as_ptr()) }
    }

    pub fn set(&mut self, outcome: Outcome, text: &str, number: i64) {
        // SAFETY: both pointers are live, and C++ copies the text.
        unsafe { tchn_reply_value(self.0, outcome, text.as_ptr(), text.len(), number) }
    }
}

#[repr(i32)]
#[derive(Clone, Copy, PartialEq)]
#[expect(dead_code, reason = "C++ makes the values")]
pub(crate) enum Size {
    Exact,
    Padded,
    List,
}

#[repr(i32)]
#[derive(Clone, Copy, PartialEq)]
#[allow(dead_code, reason = "C++ makes the values")]
pub(crate) enum Format {
    Pairs,
    Matrix,
    Cells,
}

#[repr(C)]
pub(crate) struct SearchCall {
    pub positions: Lent,
    pub cell: Lent,
    pub pbc: Lent,
    pub batch: Lent,
    pub types: Lent,
    pub type_cutoffs: Lent,
    pub centers: Lent,
    pub cutoff: f64,
    pub min_cutoff: f64,
    pub capacity_or_list: i64,
    pub pbc_mask: i64,
    pub max_neighbors: i64,
    pub size: Size,
    pub format: Format,
    pub index_dtype: i32,
    pub check: bool,
    pub full: bool,
    pub shifts: bool,
    pub sorted: bool,
    pub self_pairs: bool,
    pub has_max_neighbors: bool,
}

#[repr(C)]
pub(crate) struct PullbackCall {
    pub grad_deltas: Lent,
    pub grad_distances: Lent,
    pub pairs: Lent,
    pub deltas: Lent,
    pub distances: Lent,
    pub status: Lent,
    pub shifts: Lent,
    pub batch: Lent,
    pub atoms: i64,
    pub cells: i64,
}

#[repr(C)]
pub(crate) struct ReverseCall {
    pub pairs: Lent,
    pub status: Lent,
}

#[repr(C)]
pub(crate) struct NnpopsCall {
    pub positions: Lent,
    pub box_vectors: Lent,
    pub cutoff: f64,
    pub max_num_pairs: i64,
    pub check_errors: bool,
}

#[repr(C)]
pub(crate) struct ControlCall {
    action: *const c_char,
    pub status: Lent,
    pub list: i64,
    pub value: f64,
}

impl ControlCall {
    pub fn action(&self) -> String {
        // SAFETY: only C++ makes a `ControlCall`, from a string that outlives it.
        unsafe { super::text(self.action) }
    }
}

#[repr(C)]
pub(crate) struct Callbacks {
    pub search: extern "C" fn(&SearchCall, Reply),
    pub pull_back: extern "C" fn(&PullbackCall, Reply),
    pub reverse: extern "C" fn(&ReverseCall, Reply),
    pub nnpops: extern "C" fn(&NnpopsCall, Reply),
    pub control: extern "C" fn(&ControlCall, Reply),
}

unsafe extern "C" {
    pub fn tchn_register(callbacks: &Callbacks) -> Thrown;
    pub fn tchn_register_nnpops() -> Thrown;
    pub fn tchn_attach(
        positions: In,
        cell: In,
        batch: In,
        pairs: In,
        deltas: *mut C_tensor,
        distances: *mut C_tensor,
        status: In,
        shifts: In,
    ) -> Thrown;
    fn tchn_reply_tensor(reply: *mut c_void, tensor: *const C_tensor);
    fn tchn_reply_value(
        reply: *mut c_void,
        outcome: Outcome,
        text: *const u8,
        len: usize,
        number: i64,
    );
}
