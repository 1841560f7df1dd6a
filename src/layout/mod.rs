//! Each format's tensors, and their shapes.

mod cells;
mod outputs;

pub(crate) use cells::BinTables;
pub use cells::CellOutputs;
pub(crate) use outputs::Frame;
pub use outputs::Outputs;
