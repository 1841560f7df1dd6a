//! Fast, exact neighbour lists for [`tch`] tensors, on CUDA and the CPU, with errors that are never
//! silent and never fatal.
//!
//! Start with [`neighbor_pairs`]. For a loop use [`NeighborList`], and [`CudaGraph`] to replay a
//! whole step. [`register`] lets TorchScript models call the search, and [`diagnose()`] says why
//! there is no GPU.

// Each group of modules uses only the groups below it.
mod cells;
mod diagnose;
mod graph;
mod guarded;
mod list;
mod matrix;
mod neighbors;
mod operators;
mod streams;

mod dispatch;
mod status;

mod cpu;
mod cuda;

mod argument;
mod kept_bins;
mod outputs;
mod per_system;
mod pullback;
mod request;
mod reverse;
mod selection;

mod ffi;

mod error;
mod geometry;
mod gpu_problem;
mod limits;
mod options;
mod report;
mod system;

pub use cells::{CellList, CellOutputs, cell_list};
pub use diagnose::{ChosenDevice, DeviceChoice, Diagnosis, choose_device, diagnose};
pub use error::{Error, Result};
pub use gpu_problem::GpuProblem;
pub use graph::CudaGraph;
pub use guarded::Guarded;
pub use limits::Limit;
pub use list::NeighborList;
pub use matrix::{MatrixOutputs, NeighborMatrix, neighbor_matrix};
pub use neighbors::{NeighborPairs, neighbor_pairs};
pub use operators::{register, register_nnpops};
pub use options::{Algorithm, Options};
pub use outputs::Outputs;
pub use status::NeighborStatus;
pub use streams::{CudaStream, StreamGuard};
pub use system::{Pbc, System};

/// Sets torch's deterministic-algorithms switch, for which tch has no function.
pub fn use_deterministic_algorithms(on: bool) {
    ffi::torch::tchn_set_deterministic(on);
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
