//! The search and its backward on the CPU, on torch's threads.
//!
//! `binning` is the index, and `tiles` groups the centres that query it. `walk` brings the two
//! together through `filter`, and hands what it finds to one of the `sinks`. `nearest` has an index
//! of its own, since no one width of bin suits every density.

/// Unwraps a `Result<Result<_, Fault>>`, or returns its error or its fault as such.
macro_rules! sound {
    ($outcome:expr) => {
        match $outcome? {
            Ok(value) => value,
            Err(fault) => return Ok(Err(fault)),
        }
    };
}

mod binning;
mod budget;
mod capability;
mod columns;
mod describe;
mod exclusions;
mod filter;
mod given;
mod lattices;
mod members;
mod memory;
mod nearest;
mod offsets;
mod outputs;
mod parallel;
mod pullback;
mod reverse;
mod round;
mod rule;
mod search;
mod selection;
mod sinks;
mod tangents;
mod threads;
mod tiles;
mod vectors;
mod walk;

pub(crate) use describe::describe_bins;
pub(crate) use offsets::system_offsets;
pub(crate) use pullback::pull_back;
pub(crate) use reverse::reverse_slots;
pub(crate) use search::search;
pub(crate) use tangents::push_forward;
pub(crate) use vectors::measure;
