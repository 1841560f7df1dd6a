//! `csrc/cuda/derive`: lists that follow from another list.
//!
//! Every array is contiguous and on the GPU. A `void` one holds the list's index or float type.
//! Outputs and scratch come uninitialised. Those functions that return `i32` return a `cudaError_t`.

use std::ffi::c_void;
use std::sync::atomic::AtomicI64;

use super::kernels::{Flag, Input};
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

/// What a skin's kernels tell each other. It starts zeroed.
#[repr(C)]
pub(crate) struct SkinControl {
    /// Of the latest wider search.
    pub report: Report,
    pub rebuilds: i64,
    /// There are candidates.
    pub is_built: i32,
    /// The `only_if` of the wider search, and that of the fresh one which stands in for sifting.
    pub rebuild: i32,
    pub afresh: i32,
    /// The types, their table or the radii have a fault.
    pub is_suspect: i32,
}

/// What they tell the host, in pinned memory.
#[repr(C)]
pub(crate) struct SkinNotes {
    pub rebuilds: AtomicI64,
    /// The candidates of the latest wider search: -1 if it stopped counting, 0 after another fault.
    pub required: AtomicI64,
}

/// An input of the wider search, and its copy. The copy is aligned to eight bytes.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct WatchedBytes {
    pub now: *const u8,
    pub then: *mut u8,
    pub bytes: i64,
}

/// One call of a list with a skin.
#[repr(C)]
pub(crate) struct Skin {
    /// Of a fresh search.
    pub input: Input,
    pub reach: f64,
    pub control: *mut SkinControl,
    pub notes: *mut SkinNotes,
    /// The wider search's outputs, with int32 indices. Its deltas and distances are not read.
    pub candidates: PairColumns,
    /// `tchn_skin_bytes`, kept between calls like the four above.
    pub memory: *mut c_void,
    pub watched: [WatchedBytes; 6],
    /// With `max_neighbors`, a float for each candidate.
    pub keys: *mut c_void,
    pub sifted: Sifted,
    /// With `tchn_sift_scratch_bytes` for the candidates' slots.
    pub errand: Errand,
}

cuda_functions! {
    pub fn tchn_sift_scratch_bytes(slots: i64, multiprocessors: i32) -> i64;
    pub fn tchn_within(job: &Within) -> i32;
    pub fn tchn_triplet_scratch_bytes(atoms: i32) -> i64;
    pub fn tchn_triplets(job: &Triplets) -> i32;
    pub fn tchn_skin_bytes(input: &Input, room: i64) -> i64;
    pub fn tchn_skin_follow(job: &Skin) -> i32;
    pub fn tchn_skin_sift(job: &Skin) -> i32;
}
