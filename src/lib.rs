//! Fast, exact neighbour lists for [`tch`] tensors, on CUDA and the CPU, with errors that are never
//! silent and never fatal.
//!
//! Start with [`neighbor_pairs`]. For a loop use [`NeighborList`], and [`CudaGraph`] to replay a
//! whole step. [`register`] lets TorchScript models call the search, [`Package`] runs a compiled
//! model, and [`diagnose()`] says why there is no GPU.

// Each module uses only those above it.
mod base;

mod geometry;

mod ffi;

mod torch;

mod request;

mod layout;

mod cpu;
mod cuda;

mod diagnose;
mod status;

mod engine;

mod operators;

mod api;

pub use api::{
    CellList, CudaGraph, CudaStream, Guarded, MatrixOutputs, NeighborList, NeighborMatrix,
    NeighborPairs, Package, StreamGuard, Triplets, cell_list, cross_pairs, neighbor_matrix,
    neighbor_pairs, pair_vectors, partition, share,
};
pub use base::{Error, GpuProblem, Limit, Result};
pub use diagnose::{ChosenDevice, DeviceChoice, Diagnosis, choose_device, diagnose};
pub use ffi::Algorithm;
pub use layout::{CellOutputs, Outputs, TripletOutputs};
pub use operators::{register, register_nnpops};
pub use request::{Options, Pbc, Queries, Symmetrize, System};
pub use status::NeighborStatus;
pub use torch::use_deterministic_algorithms;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
