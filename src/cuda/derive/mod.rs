//! Queues the lists that follow from another list, on torch's current stream.

mod errand;
mod triplets;
mod within;

pub(crate) use errand::Verdict;
pub(crate) use triplets::triplets;
pub(crate) use within::within;
