//! `csrc/cuda/grad`: the vectors of given pairs, and their derivatives.
//!
//! Every array is contiguous and on the GPU, and aligned only to its element. A `void` one holds
//! the list's float type unless it says otherwise. Outputs and scratch come uninitialised.

use std::ffi::c_void;

use crate::base::Report;

#[repr(u8)]
#[derive(Clone, Copy)]
pub(crate) enum ShiftType {
    Int32,
    Int64,
    Float32,
    Float64,
}

/// The `(i, j, S)` of each slot, from anywhere: no index can be trusted.
///
/// A slot is *out of range* when `i` or `j` is not in `0..atoms`, or when there is a `batch` and
/// `batch[i]` is not in `0..cells`. It is *still* when `i == j` and `S == 0`, as padding is.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct GivenPairs {
    /// `[2, slots]`, int64 if `index64` and otherwise int32.
    pub pairs: *const c_void,
    /// `[slots, 3]` of `shift_type`. Null stands for zeros.
    pub shifts: *const c_void,
    /// `[atoms]`: a slot has the cell `batch[i]`. Null when all have cell 0, or there is none.
    pub batch: *const i64,
    pub slots: i64,
    /// May be zero while there are slots, which are then all out of range.
    pub atoms: i32,
    pub cells: i32,
    pub shift_type: ShiftType,
    pub index64: bool,
    /// Whether the float type is float64, and not float32.
    pub f64: bool,
}

/// Deltas and distances, rounded as the search rounds them. There is at least one slot.
///
/// With `S == 0`, `delta = r[j] - r[i]` in the float type. Otherwise it is summed in float64 and
/// rounded once: `(r[j] - r[i]) + ((cell[0] * S.x + cell[1] * S.y) + cell[2] * S.z)`. A row whose
/// shift is zero counts as zero, whatever it holds. `distance = sqrt(dot(delta, delta))` in the
/// float type. A slot that is out of range gets NaN in both.
#[repr(C)]
pub(crate) struct Vectors {
    pub list: GivenPairs,
    /// `[atoms, 3]`.
    pub positions: *const c_void,
    /// `[list.cells, 3, 3]`, float64 if `cells_f64` and otherwise float32.
    pub cells: *const c_void,
    /// Stands in when `cells` is null. It is NaN when there is no cell at all.
    pub host_cell: [[f64; 3]; 3],
    /// `[slots, 3]` and `[slots]`.
    pub deltas: *mut c_void,
    pub distances: *mut c_void,
    pub stream: *mut c_void,
    pub multiprocessors: i32,
    pub cells_f64: bool,
}

/// A list with its vectors: the point at which a derivative is taken.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct MeasuredPairs {
    /// Its `shifts` and `batch` are null when its `cells` is zero.
    pub list: GivenPairs,
    /// `[slots, 3]` and `[slots]`.
    pub deltas: *const c_void,
    pub distances: *const c_void,
    /// Of the search that made the list. Null for a list from elsewhere, which has no fault and
    /// whose count is `slots`. Slots from the count on are still. The count may exceed `slots`.
    pub status: *const Report,
}

/// The first backward. There is at least one atom or cell, but perhaps no slot.
///
/// Each slot below the count has `g = grad_delta + delta * (grad_distance / distance)`. The second
/// term is left out where `distance == 0`, and `g` is NaN where the distance is. Unless `i == j`,
/// `g` is added to atom `j` and taken from atom `i`. Unless `S == 0`, `S[a] * g` is added to row `a`
/// of the slot's cell. So a still slot adds nothing, even if its `g` is not finite.
///
/// With a fault, or any slot below the count out of range, both outputs are NaN throughout.
#[repr(C)]
pub(crate) struct Pullback {
    pub at: MeasuredPairs,
    /// `[slots, 3]` and `[slots]`. Null stands for zeros, and leaves the term out.
    pub grad_deltas: *const c_void,
    pub grad_distances: *const c_void,
    /// `[atoms, 3]` and `[cells, 3, 3]`.
    pub grad_positions: *mut c_void,
    pub grad_cells: *mut c_void,
    /// `tchn_pullback_scratch_bytes` of them, aligned to 256. That function reads no pointer.
    pub scratch: *mut c_void,
    pub stream: *mut c_void,
    pub multiprocessors: i32,
    pub overlap_launches: bool,
}

/// The forward derivative, and the second backward. There is at least one slot.
///
/// ```text
/// inverse        = distance == 0 ? 0 : 1 / distance
/// moved          = (tangent_positions[j] - tangent_positions[i]) + S @ tangent_cells[cell]
/// stretched      = dot(moved, delta) * inverse
/// weight         = grad_distance * inverse
/// to_deltas      = moved * weight
/// to_distances   = -stretched * weight
/// ```
///
/// All four are NaN with a fault, and in a slot that is out of range or whose distance is NaN.
/// Failing that they are zero in a still slot, even if its inputs are not finite.
#[repr(C)]
pub(crate) struct Tangents {
    pub at: MeasuredPairs,
    /// `[atoms, 3]`. Null stands for zeros.
    pub tangent_positions: *const c_void,
    /// `[cells, 3, 3]`. Null when `cells` is zero.
    pub tangent_cells: *const c_void,
    /// `[slots]`. Null unless one of the last two outputs is wanted.
    pub grad_distances: *const c_void,
    /// `[slots, 3]`, `[slots]`, `[slots, 3]` and `[slots]`. Each is null unless it is wanted.
    pub moved: *mut c_void,
    pub stretched: *mut c_void,
    pub to_deltas: *mut c_void,
    pub to_distances: *mut c_void,
    pub stream: *mut c_void,
    pub multiprocessors: i32,
}

// Those that return `i32` return a `cudaError_t`.
cuda_functions! {
    pub fn tchn_vectors(vectors: &Vectors) -> i32;
    pub fn tchn_pullback_scratch_bytes(pullback: &Pullback) -> i64;
    pub fn tchn_pullback(pullback: &Pullback) -> i32;
    pub fn tchn_tangents(tangents: &Tangents) -> i32;
}
