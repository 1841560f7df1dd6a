//! What the examples and the benchmark share.

pub mod cli;
pub mod crystal;
pub mod device;
pub mod hub;
pub mod layers;
pub mod manual;
pub mod plot;
pub mod schedule;
pub mod structure;
pub mod text;
