//! Runs checked requests. Every caller, in any language, comes through here.

mod capacity;
mod derivatives;
mod derive;
mod dispatch;
mod history;
mod list;
mod offsets;
mod partition;
mod reverse;
mod skin;

pub(crate) use derivatives::{measure, pull_back, push_forward};
pub(crate) use derive::{triplets, within};
pub(crate) use dispatch::{cell_list, search};
pub(crate) use list::List;
pub(crate) use offsets::system_offsets;
pub(crate) use partition::partition;
pub(crate) use reverse::{no_reverse, reverse_slots};
