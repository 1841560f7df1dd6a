//! Safe access to what tch lacks.

mod allocate;
mod dtypes;
mod state;
mod storage;

pub(crate) use allocate::{element_of_storage, empty, empty_with_spare};
pub(crate) use dtypes::kind_of;
pub use state::use_deterministic_algorithms;
pub(crate) use state::{autograd_moment, describe, dtype_name, is_deterministic, version, warn};
pub(crate) use storage::{WeakStorage, with_counted_writes};
