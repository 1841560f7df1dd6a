//! `csrc/cuda/derive`: lists that follow from another list.
//!
//! Every array is contiguous and on the GPU. A `void` one holds the list's index or float type.
//! Outputs and scratch come uninitialised. Those functions that return `i32` return a `cudaError_t`.

use std::ffi::c_void;

use super::kernels::Flag;
use crate::base::Report;

/// Where a call runs, and where it reports.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Errand {
    pub status: *mut Report,
    /// Null for a pass that only fills.
    pub flag: *mut Flag,
    pub scratch: *mut c_void,
    pub stream: *mut c_void,
    pub multiprocessors: i32,
    pub overlap_launches: bool,
    /// The call only counts, and so has no capacity to pass.
    pub sizing: bool,
}

/// The tensors of a list.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct PairColumns {
    pub pairs: *mut c_void,
    pub deltas: *mut c_void,
    pub distances: *mut c_void,
    /// These two may be null.
    pub shifts: *mut i32,
    pub offsets: *mut i64,
    pub slots: i64,
}

/// The list that is left of a longer one.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Sifted {
    pub columns: PairColumns,
    /// Null, or the longer list's slot for each slot. Padding gets the one past its last.
    pub origins: *mut i64,
    pub cutoff: f64,
    /// How many there are for `i` and for `j` to index. Neither is zero if there are slots.
    pub atoms: i32,
    pub points: i32,
    pub index64: bool,
    pub f64: bool,
}

/// The values of `list` may be anything. It has shifts and offsets if `sifted` has.
#[repr(C)]
pub(crate) struct Within {
    pub list: PairColumns,
    pub list_status: *const Report,
    pub sifted: Sifted,
    /// With `tchn_sift_scratch_bytes` for the list's slots.
    pub errand: Errand,
}

/// The values of `offsets` may be anything.
#[repr(C)]
pub(crate) struct Triplets {
    pub offsets: *const i64,
    pub list_status: *const Report,
    pub list_slots: i64,
    pub atoms: i32,
    /// `[2, slots]`. There are none unless the list has some.
    pub triplets: *mut i64,
    pub slots: i64,
    /// With `tchn_triplet_scratch_bytes`.
    pub errand: Errand,
}

cuda_functions! {
    pub fn tchn_sift_scratch_bytes(slots: i64, multiprocessors: i32) -> i64;
    pub fn tchn_within(job: &Within) -> i32;
    pub fn tchn_triplet_scratch_bytes(atoms: i32) -> i64;
    pub fn tchn_triplets(job: &Triplets) -> i32;
}
