//! The private operator through which Python reaches statuses, lists and the diagnosis.

use std::task::Poll;

use super::boundary::{answer, take_last_error};
use super::lists;
use crate::error::{Error, Result};
use crate::ffi::operators::{ControlCall, Outcome, Reply};
use crate::limits::{Limit, MAX_PAIRS};
use crate::list::ListState;
use crate::status::{NeighborStatus, flush_unread};

pub(super) extern "C" fn serve(call: &ControlCall, reply: Reply) {
    answer(reply, |reply| {
        let action = call.action();
        let (text, number) = match action.strip_prefix("list.") {
            Some(action) => (String::new(), on_list(action, call)?),
            None if call.status.optional().is_some() => (String::new(), on_status(&action, call)?),
            None => on_library(&action)?,
        };
        reply.set(Outcome::Fine, &text, number);
        Ok(())
    });
}

fn unknown(action: &str) -> Error {
    Error::argument("action", "a known action", action)
}

/// Returns 1 for yes or fine, 0 for no or pending, and 2 for a check whose outcome is final.
fn on_status(action: &str, call: &ControlCall) -> Result<i64> {
    let tensor = call.status.required();
    let bound = NeighborStatus::bound_to(&tensor)?;
    let is_bound = bound.is_some();
    if action == "is_bound" {
        return Ok(is_bound.into());
    }
    let status = bound.map_or_else(|| NeighborStatus::watch(&tensor), Ok)?;
    match action {
        "bind" => status.bind(&tensor),
        "check" => {
            status.check()?;
            return Ok(1 + i64::from(is_bound && status.is_settled()));
        }
        "reset" => status.reset()?,
        "poll" => match status.poll() {
            Poll::Pending => return Ok(0),
            Poll::Ready(outcome) => outcome?,
        },
        _ => return Err(unknown(action)),
    }
    Ok(1)
}

/// Returns the number of a new list or of rebuilds, and otherwise the capacity or -1.
fn on_list(action: &str, call: &ControlCall) -> Result<i64> {
    match action {
        "new" => return Ok(lists::add(ListState::with_skin(call.value)?)),
        "drop" => {
            lists::remove(call.list);
            return Ok(-1);
        }
        _ => {}
    }
    lists::with(call.list, |list| {
        let pairs = |name| super::count(name, call.value as i64);
        match action {
            "start_with" => match pairs("capacity")? {
                capacity @ ..=MAX_PAIRS => list.planner.start_with(capacity),
                more => return Err(Error::argument("capacity", format!("0 to {MAX_PAIRS}"), more)),
            },
            "reserve" => list.planner.reserve(pairs("pairs")?),
            "freeze" => list.planner.set_frozen(call.value != 0.0),
            "check" => list.planner.finish()?,
            "capacity" => {}
            "rebuilds" => return Ok(list.rebuilds()? as i64),
            _ => return Err(unknown(action)),
        }
        Ok(list.planner.capacity().map_or(-1, |capacity| capacity as i64))
    })
}

fn on_library(action: &str) -> Result<(String, i64)> {
    Ok(match action {
        "last_error" => (take_last_error().as_ref().map(describe).unwrap_or_default(), 0),
        "unread" => (flush_unread().join("\n"), 0),
        "register_nnpops" => (super::register_nnpops().map(|()| String::new())?, 0),
        "diagnose" => {
            let diagnosis = crate::diagnose();
            (diagnosis.to_string(), diagnosis.problems().len() as i64)
        }
        _ => return Err(unknown(action)),
    })
}

/// The error's type and its `name=value` fields on one line, then its message.
fn describe(error: &Error) -> String {
    let head = match error {
        Error::TooManyPairs { required, capacity } => {
            format!("TooManyPairs required={required} capacity={capacity}")
        }
        Error::NonFinitePosition { atom } => format!("NonFinitePosition atom={atom}"),
        Error::InvalidCell { system } => format!("InvalidCell system={system}"),
        Error::TooManyNeighbors { atom, required, width } => {
            format!("TooManyNeighbors atom={atom} required={required} width={width}")
        }
        Error::InvalidType { atom } => format!("InvalidType atom={atom}"),
        Error::InvalidTypeCutoffs { row, column } => {
            format!("InvalidTypeCutoffs row={row} column={column}")
        }
        Error::InvalidBatch { atom } => format!("InvalidBatch atom={atom}"),
        Error::LimitExceeded { limit } => match limit {
            Limit::Atoms => "LimitExceeded limit=atoms".into(),
            Limit::Pairs => "LimitExceeded limit=pairs".into(),
            Limit::Images { system } => format!("LimitExceeded limit=images system={system}"),
            Limit::Skew { system } => format!("LimitExceeded limit=skew system={system}"),
            Limit::CellLength { system } => {
                format!("LimitExceeded limit=cell_length system={system}")
            }
            Limit::DistanceFromCell { atom } => {
                format!("LimitExceeded limit=distance_from_cell atom={atom}")
            }
        },
        Error::OutOfMemory { .. } => "OutOfMemory".into(),
        Error::SizeUnknownInCapture => "SizeUnknownInCapture".into(),
        Error::NotReplayed => "NotReplayed".into(),
        Error::CudaUnavailable { .. } => "CudaUnavailable".into(),
        _ => return String::new(),
    };
    format!("{head}\n{error}")
}
