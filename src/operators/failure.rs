//! A C++ exception carries only text, so Python asks here for an error's type and numbers.

use std::cell::Cell;

use super::values::{Arguments, Reply};
use crate::base::{Error, Limit, Result};

thread_local!(static LAST_ERROR: Cell<Option<Error>> = const { Cell::new(None) });

pub(super) fn record(error: Error) {
    // This fails only while the thread is ending.
    let _ = LAST_ERROR.try_with(|last| last.set(Some(error)));
}

/// The error of ours that lies behind an exception's text, if there is one.
pub(super) fn typed(thrown: Error) -> Error {
    let text = thrown.to_string();
    LAST_ERROR.take().filter(|last| text.contains(&last.to_string())).unwrap_or(thrown)
}

/// Runs a compiled model, which throws words of its own in place of an operator's.
pub(crate) fn with_typed_errors(run: impl FnOnce() -> Result<()>) -> Result<()> {
    LAST_ERROR.take();
    run().map_err(|thrown| LAST_ERROR.take().unwrap_or(thrown))
}

/// The `kind`, `message` and fields of this thread's last error, if Python has a class for it.
pub(super) fn take(_: Arguments, reply: &mut Reply) -> Result<()> {
    let Some(error) = LAST_ERROR.take() else { return Ok(()) };
    macro_rules! fields {
        ($name:expr $(, $field:ident)*) => {{
            $(reply.text(stringify!($field)).count($field);)*
            $name
        }};
    }
    let kind = match error {
        Error::TooManyPairs { required, capacity } => fields!("TooManyPairs", required, capacity),
        Error::TooManyTriplets { required, capacity } => {
            fields!("TooManyTriplets", required, capacity)
        }
        Error::TooManyNeighbors { atom, required, width } => {
            fields!("TooManyNeighbors", atom, required, width)
        }
        Error::NonFinitePosition { atom } => fields!("NonFinitePosition", atom),
        Error::InvalidCell { system } => fields!("InvalidCell", system),
        Error::InvalidBatch { atom } => fields!("InvalidBatch", atom),
        Error::InvalidType { atom } => fields!("InvalidType", atom),
        Error::InvalidTypeCutoffs { row, column } => fields!("InvalidTypeCutoffs", row, column),
        Error::InvalidExclusion { index } => fields!("InvalidExclusion", index),
        Error::InvalidRadius { atom } => fields!("InvalidRadius", atom),
        Error::InvalidQueryBatch { query } => fields!("InvalidQueryBatch", query),
        Error::NonFiniteQuery { query } => fields!("NonFiniteQuery", query),
        Error::LimitExceeded { limit } => {
            let name = match limit {
                Limit::Atoms => "atoms",
                Limit::Pairs => "pairs",
                Limit::Images { system } => fields!("images", system),
                Limit::Skew { system } => fields!("skew", system),
                Limit::CellLength { system } => fields!("cell_length", system),
                Limit::DistanceFromCell { atom } => fields!("distance_from_cell", atom),
                Limit::QueryDistanceFromCell { query } => fields!("distance_from_cell", query),
            };
            reply.text("limit").text(name);
            "LimitExceeded"
        }
        Error::OutOfMemory { .. } => "OutOfMemory",
        Error::SizeUnknownInCapture => "SizeUnknownInCapture",
        Error::NotReplayed => "NotReplayed",
        Error::CudaUnavailable { .. } => "CudaUnavailable",
        Error::InvalidArgument { .. }
        | Error::InvalidDtype { .. }
        | Error::InvalidPackage { .. }
        | Error::Cuda { .. }
        | Error::Torch { .. } => return Ok(()),
    };
    reply.text("kind").text(kind).text("message").text(&error.to_string());
    Ok(())
}
