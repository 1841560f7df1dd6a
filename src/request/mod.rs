//! What a caller asks for, and its checks.

mod argument;
mod candidates;
mod checked;
mod declared;
mod derivatives;
mod found;
mod given;
mod lattices;
mod longer;
mod pbc;
mod queries;
mod symmetry;
mod tables;

pub(crate) use argument::{Argument, host_rows};
pub(crate) use candidates::{WATCHED, Wider, most_candidates, watched};
pub(crate) use checked::{HALF_LIST, Request};
pub use declared::{Options, System};
pub(crate) use derivatives::{MeasuredPairs, Point, Pullback, TangentResults, Tangents};
pub(crate) use found::FoundPairs;
pub(crate) use given::{GivenPairs, Indices, Vectors};
pub(crate) use longer::{ListTensors, SortedRows, Within};
pub use pbc::Pbc;
pub use queries::Queries;
pub use symmetry::Symmetrize;

pub(crate) use crate::ffi::kernels::Format;
