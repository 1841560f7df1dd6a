//! What is done with the pairs: a first walk counts them, and a second writes them into place.

mod count;
mod images;
mod rows;
mod sorted;
mod unsorted;
mod write;

pub(super) use count::row_lengths;
pub(super) use images::{Image, Images};
pub(super) use rows::{Destination, Neighbor, Rows, write_held};
pub(super) use sorted::fill_sorted;
pub(super) use unsorted::fill_unsorted;
