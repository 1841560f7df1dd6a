//! Errors, limits, and the report in which a search's outcome travels.

mod error;
mod gpu_problem;
pub(crate) mod limits;
mod per_process;
mod report;

pub use error::{Error, Result};
pub use gpu_problem::GpuProblem;
pub use limits::Limit;
pub(crate) use per_process::PerProcess;
pub(crate) use report::{Fault, FaultKind, Report};
