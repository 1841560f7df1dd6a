//! The mirror of `csrc/cuda/abi.h`, which documents the fields.

use std::ffi::{c_char, c_void};
use std::sync::atomic::AtomicI64;

use crate::options::Algorithm;
use crate::report::Report;

#[repr(C)]
pub(crate) struct Flag {
    pub fault: AtomicI64,
    pub required: AtomicI64,
    pub capacity: AtomicI64,
    pub latest: AtomicI64,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(crate) struct Selection {
    pub types: *const c_void,
    pub type_cutoffs: *const c_void,
    pub centers: *const c_void,
    pub min_cutoff: f64,
    pub max_type_cutoff: f64,
    pub type_count: i32,
    pub max_neighbors: i32,
    pub self_pairs: bool,
    pub minimum_image: bool,
    pub per_pair: bool,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(crate) struct Input {
    pub positions: *const c_void,
    pub cells: *const c_void,
    pub pbc: *const c_void,
    pub batch: *const c_void,
    pub host_cell: [[f64; 3]; 3],
    pub cutoff: f64,
    pub per_cutoff: f64,
    pub per_bin_width: f64,
    pub threshold: f64,
    pub stop_count: i64,
    pub selection: Selection,
    pub atoms: i32,
    pub grids: i32,
    pub host_pbc: [bool; 3],
    pub cell_per_system: bool,
    pub pbc_per_system: bool,
    pub positions_f64: bool,
    pub cells_f64: bool,
    pub full: bool,
    pub keeps_bins: bool,
    pub form: u8,
    pub algorithm: Algorithm,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(crate) struct Output {
    pub pairs: *mut c_void,
    pub deltas: *mut c_void,
    pub distances: *mut c_void,
    pub shifts: *mut c_void,
    pub rows: *mut c_void,
    pub row_scratch: *mut c_void,
    pub bins: *mut c_void,
    pub grids: *mut c_void,
    pub slots: i64,
    pub width: i32,
    pub index64: bool,
    pub truncate: bool,
}

#[repr(i32)]
#[derive(Clone, Copy)]
pub(crate) enum Pass {
    Whole,
    Count,
    Fill,
}

#[repr(C)]
pub(crate) struct Search {
    pub input: Input,
    pub output: Output,
    pub scratch: *mut c_void,
    pub status: *mut Report,
    pub flag: *const Flag,
    pub stream: *mut c_void,
    pub multiprocessors: i32,
    pub pass: Pass,
    pub overlap_launches: bool,
}

#[repr(C)]
pub(crate) struct Pullback {
    pub grad_deltas: *const c_void,
    pub grad_distances: *const c_void,
    pub pairs: *const c_void,
    pub deltas: *const c_void,
    pub distances: *const c_void,
    pub shifts: *const c_void,
    pub batch: *const c_void,
    pub status: *const Report,
    pub grad_positions: *mut c_void,
    pub grad_cells: *mut c_void,
    pub stream: *mut c_void,
    pub slots: i64,
    pub atoms: i32,
    pub cells: i32,
    pub multiprocessors: i32,
    pub f64: bool,
    pub index64: bool,
}

cuda_functions! {
    pub fn tchn_scratch_bytes(input: &Input, capacity: i64) -> i64;
    pub fn tchn_search(search: &Search) -> i32;
    pub fn tchn_pullback(pullback: &Pullback) -> i32;
    pub fn tchn_publish(status: *const Report, flag: *const Flag, stream: *mut c_void) -> i32;
    pub fn tchn_probe_kernel(compiled_for: &mut i32) -> i32;
    pub fn tchn_error_name(code: i32) -> *const c_char;
}

#[cfg(all(test, cuda_kernels))]
mod tests {
    use std::mem::offset_of;

    use super::*;
    use crate::report::FaultKind;

    unsafe extern "C" {
        safe fn tchn_abi_layout(layout: &mut [usize; 12]);
    }

    #[test]
    fn rust_and_cuda_agree_on_the_layout() {
        let mut theirs = [0; 12];
        tchn_abi_layout(&mut theirs);
        let ours = [
            size_of::<Input>(),
            offset_of!(Input, selection.per_pair),
            offset_of!(Input, algorithm),
            size_of::<Output>(),
            offset_of!(Output, truncate),
            size_of::<Search>(),
            offset_of!(Search, overlap_launches),
            size_of::<Pullback>(),
            offset_of!(Pullback, index64),
            size_of::<Report>(),
            size_of::<Flag>(),
            FaultKind::TooManyNeighbors as usize,
        ];
        assert_eq!(ours, theirs);
    }
}
