//! Runs checked requests. Every caller, in any language, comes through here.

mod capacity;
mod dispatch;
mod list;
mod offsets;
mod reverse;

pub(crate) use dispatch::{cell_list, pull_back, search};
pub(crate) use list::List;
pub(crate) use offsets::system_offsets;
pub(crate) use reverse::reverse_slots;
