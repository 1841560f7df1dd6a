//! Lists that follow from another list.

mod sift;
mod triplets;
mod within;

pub(crate) use triplets::triplets;
pub(crate) use within::within;
