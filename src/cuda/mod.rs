//! The search and its backward on a GPU, and the driver objects that a status needs.

mod derivatives;
mod found;
mod gpu;
mod job;
mod pinned;
mod pool;
mod pullback;
mod search;
mod stream;
mod symmetric;

pub(crate) use derivatives::{measure, pull_back, push_forward};
pub(crate) use found::{reverse_slots, system_offsets};
pub(crate) use gpu::{Gpu, driver_is_present};
pub(crate) use pinned::PinnedFlag;
pub(crate) use pool::pinned_bytes;
pub(crate) use search::{describe_bins, publish, search_exact, search_padded};
pub(crate) use stream::{Capture, Queue, Stream};
pub(crate) use symmetric::{symmetric_exact, symmetric_padded};
