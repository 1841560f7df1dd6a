//! The torch operators, for Python, TorchScript and C++.

mod attach;
mod bridge;
mod call;
mod declared;
mod derivatives;
mod derive;
mod failure;
mod lists;
mod nnpops;
mod schemas;
mod search;
mod statuses;
mod values;

pub(crate) use attach::{attach, attach_from, attach_within};
pub(crate) use failure::with_typed_errors;
pub use schemas::{register, register_nnpops};
