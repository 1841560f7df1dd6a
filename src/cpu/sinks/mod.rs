//! What is done with the pairs: a first walk counts them, and a second writes them into place.

mod count;
mod images;
mod sorted;
mod unsorted;
mod write;

pub(super) use count::row_lengths;
pub(super) use sorted::{Rows, fill_sorted};
pub(super) use unsorted::fill_unsorted;
