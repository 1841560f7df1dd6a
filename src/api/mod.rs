//! The crate as Rust callers meet it.

mod cells;
mod derive;
mod graph;
mod guarded;
mod list;
mod matrix;
mod package;
mod pairs;
mod partition;
mod streams;
mod vectors;

pub use cells::{CellList, cell_list};
pub use derive::Triplets;
pub use graph::CudaGraph;
pub use guarded::Guarded;
pub use list::NeighborList;
pub use matrix::{MatrixOutputs, NeighborMatrix, neighbor_matrix};
pub use package::Package;
pub use pairs::{NeighborPairs, cross_pairs, neighbor_pairs};
pub use partition::{partition, share};
pub use streams::{CudaStream, StreamGuard};
pub use vectors::pair_vectors;
