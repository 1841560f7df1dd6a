//! What a caller asks for, and its checks.

mod argument;
mod checked;
mod declared;
mod found;
mod kept_bins;
mod lattices;
mod pbc;
mod pullback;
mod tables;

pub(crate) use argument::{Argument, host_rows, kind_of};
pub(crate) use checked::Request;
pub use declared::{Options, System};
pub(crate) use found::FoundPairs;
pub(crate) use kept_bins::{KeptBins, Shape};
pub use pbc::Pbc;
pub(crate) use pullback::{CheckedPullback, Pullback};

pub(crate) use crate::ffi::kernels::Format;
