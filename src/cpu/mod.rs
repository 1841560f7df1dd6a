//! The search and its backward on the CPU, on torch's threads.

mod binning;
mod budget;
mod columns;
mod describe;
mod filter;
mod memory;
mod pullback;
mod rows;
mod rule;
mod search;
mod threads;
mod traversal;
mod unordered;

pub(crate) use describe::describe_bins;
pub(crate) use pullback::pull_back;
pub(crate) use search::search;
