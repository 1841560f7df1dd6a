//! `csrc/cuda`: the kernels' entry points and their arguments.

use std::ffi::{c_char, c_void};
use std::sync::atomic::AtomicI64;

use super::declared::{Addresses, Settings};
use crate::base::Report;

/// The status flag, in pinned host memory. Its first three fields change only on failure.
#[repr(C)]
pub(crate) struct Flag {
    pub fault: AtomicI64,
    pub required: AtomicI64,
    pub capacity: AtomicI64,
    /// 1 + the pairs of the latest run; 0 until there has been one.
    pub latest: AtomicI64,
}

/// How the pairs are laid out.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Unordered,
    /// In `(i, j, S)` order.
    Sorted,
    /// The same, with `width` slots for every atom.
    Matrix,
    /// No pairs: each atom's bin.
    Bins,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Input {
    pub tensors: Addresses,
    /// `[query_count, 3]` of the positions' type, or null for one set. With it, `i` and the rows are
    /// the queries', and no pair is left out for `i == j`.
    pub queries: *const c_void,
    /// Null when every query is in system 0.
    pub query_batch: *const i64,
    pub options: Settings,
    /// These two stand in when their tensors are null.
    pub host_cell: [[f64; 3]; 3],
    pub host_pbc: [bool; 3],
    pub cutoff: f64,
    pub per_cutoff: f64,
    /// A pair is listed when its squared distance is below this.
    pub threshold: f64,
    pub max_type_cutoff: f64,
    /// The cutoff of NNPOps' test, or zero.
    pub minimum_image: f64,
    pub stop_count: i64,
    pub type_count: i32,
    pub exclusion_count: i32,
    pub atoms: i32,
    pub query_count: i32,
    pub grids: i32,
    pub cell_per_system: bool,
    pub pbc_per_system: bool,
    pub positions_f64: bool,
    pub cells_f64: bool,
    /// A pair within the cutoff may still be refused.
    pub per_pair: bool,
    /// An entry of `type_cutoffs` that is unlike its mirror image is a fault.
    pub symmetric_types: bool,
    pub format: Format,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(crate) struct Output {
    pub pairs: *mut c_void,
    /// The second row of `pairs`.
    pub seconds: *mut c_void,
    pub deltas: *mut c_void,
    pub distances: *mut c_void,
    /// Null unless wanted.
    pub shifts: *mut i32,
    /// A sorted list's offsets, or a matrix's counts.
    pub rows: *mut i64,
    /// Scratch for a sorted list or a matrix: `tchn_long_chunks` entries.
    pub long_chunks: *mut u32,
    /// The two `BinTables`.
    pub bins: *mut i32,
    pub grids: *mut i32,
    /// Null, or where the report's count goes a second time.
    pub spare_count: *mut i64,
    pub slots: i64,
    pub width: i32,
    pub index64: bool,
    /// On overflow, keep the pairs that fit instead of failing.
    pub truncate: bool,
}

#[repr(i32)]
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pass {
    /// Bin, fill a fixed capacity, report.
    Whole,
    /// Bin, count, report.
    Count,
    /// Fill after a count, on the same scratch.
    Fill,
}

#[repr(C)]
pub(crate) struct Search {
    pub input: Input,
    pub output: Output,
    pub scratch: *mut c_void,
    pub status: *mut Report,
    pub flag: *mut Flag,
    /// Null, or on the GPU. While it holds zero, every kernel returns at once and writes nothing.
    pub only_if: *const i32,
    pub stream: *mut c_void,
    pub multiprocessors: i32,
    pub pass: Pass,
    pub overlap_launches: bool,
}

/// Makes a list of nearest neighbours symmetric. A pair is *lonely* if its mirror image is missing.
#[repr(C)]
pub(crate) struct Symmetry {
    /// The call that the user sees. Its scratch is `tchn_symmetry_bytes` long.
    pub search: Search,
    /// A sorted list with int32 indices and shifts, which may have failed.
    pub nearest: Output,
    pub nearest_status: *const Report,
    /// One for each of its slots: the row that a lonely pair changes, and otherwise the number of
    /// atoms. `tchn_mark_lonely` writes them, and the later kernels get them sorted.
    pub changed_rows: *mut i32,
    /// Where the stable sort has taken each from.
    pub order: *const i64,
    /// Lonely pairs get their mirror images, instead of being left out.
    pub adds: bool,
}

/// A list that a search has returned. Its values may be anything.
#[repr(C)]
pub(crate) struct Found {
    /// `[2, slots]`.
    pub pairs: *const c_void,
    pub status: *const Report,
    pub stream: *mut c_void,
    pub slots: i64,
    pub index64: bool,
}

// Those that return `i32` return a `cudaError_t`. A search that counts first has no `slots`.
cuda_functions! {
    pub fn tchn_scratch_bytes(input: &Input, slots: i64) -> i64;
    pub fn tchn_long_chunks(atoms: i64, slots: i64) -> i64;
    pub fn tchn_search(search: &Search) -> i32;
    pub fn tchn_symmetry_bytes(atoms: i64) -> i64;
    pub fn tchn_mark_lonely(job: &Symmetry) -> i32;
    pub fn tchn_merge_lonely(job: &Symmetry) -> i32;
    pub fn tchn_publish(status: *const Report, flag: *mut Flag, stream: *mut c_void) -> i32;
    pub fn tchn_reverse(found: &Found, starts: *mut u32, bucket_bits: i32, reverse: *mut i64) -> i32;
    pub fn tchn_system_offsets(
        found: &Found,
        batch: *const i64,
        atoms: i64,
        systems: i64,
        offsets: *mut i64,
    ) -> i32;
    pub fn tchn_probe_kernel(compiled_for: &mut i32) -> i32;
    pub fn tchn_error_name(code: i32) -> *const c_char;
}
