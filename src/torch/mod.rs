//! Safe access to what tch lacks.

mod state;
mod storage;

pub use state::use_deterministic_algorithms;
pub(crate) use state::{autograd_moment, describe, dtype_name, is_deterministic, version, warn};
pub(crate) use storage::{WeakStorage, with_counted_writes};
