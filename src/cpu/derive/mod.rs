//! Lists that follow from another list.

mod candidates;
mod marks;
mod selection;
mod sift;
mod skin;
mod store;
mod tray;
mod triplets;
mod within;

pub(crate) use skin::Skin;
pub(crate) use triplets::triplets;
pub(crate) use within::within;
