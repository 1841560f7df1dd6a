//! Each format's tensors, and their shapes.

mod cells;
mod derived;
mod outputs;

pub(crate) use cells::BinTables;
pub use cells::CellOutputs;
pub use derived::TripletOutputs;
pub(crate) use derived::{Shorter, new_status};
pub(crate) use outputs::Frame;
pub use outputs::Outputs;
