//! Lists that follow from another list.

mod candidates;
mod centre;
mod marks;
mod offsets;
mod selection;
mod sift;
mod skin;
mod store;
mod triplets;
mod within;

pub(crate) use skin::Skin;
pub(crate) use triplets::triplets;
pub(crate) use within::within;
