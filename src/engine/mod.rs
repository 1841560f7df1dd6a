//! Runs checked requests. Every caller, in any language, comes through here.

mod capacity;
mod derivatives;
mod derive;
mod dispatch;
mod history;
mod list;
mod offsets;
mod reverse;

pub(crate) use derivatives::{measure, pull_back, push_forward};
pub(crate) use derive::{triplets, within};
pub(crate) use dispatch::{cell_list, search};
pub(crate) use list::List;
pub(crate) use offsets::system_offsets;
pub(crate) use reverse::{no_reverse, reverse_slots};
