//! Cells, bins and pairs, free of tensors and threads. `csrc/cuda` has a twin of each file.

mod bins;
mod images;
mod lattice;
mod pair;
mod skin;
mod vector;

pub(crate) use bins::{Bin, Mesh, Place};
pub(crate) use images::Lattice;
pub(crate) use lattice::Grid;
pub(crate) use pair::{Real, is_minimum_image, pair_delta, shifted_delta, squared_threshold};
pub(crate) use vector::{Shift, Vec3};
