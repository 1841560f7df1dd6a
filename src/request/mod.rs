//! What a caller asks for, and its checks.

mod argument;
mod checked;
mod declared;
mod derivatives;
mod found;
mod given;
mod kept_bins;
mod lattices;
mod pbc;
mod tables;

pub(crate) use argument::{Argument, host_rows, kind_of};
pub(crate) use checked::Request;
pub use declared::{Options, System};
pub(crate) use derivatives::{MeasuredPairs, Point, Pullback, TangentResults, Tangents};
pub(crate) use found::FoundPairs;
pub(crate) use given::{GivenPairs, Indices, Vectors};
pub(crate) use kept_bins::{KeptBins, Shape};
pub use pbc::Pbc;

pub(crate) use crate::ffi::kernels::Format;
