//! What the examples and the benchmark share.

pub mod cli;
pub mod crystal;
pub mod device;
pub mod layers;
pub mod plot;
pub mod schedule;
pub mod structure;
