//! How a search's outcome reaches its caller, asked or not.

mod count;
mod handle;
mod registry;
mod state;
mod tensor;
mod unread;
mod warning;

pub use handle::NeighborStatus;
pub(crate) use tensor::Watched;
pub(crate) use unread::{flush_unread, warn_of_unread};
