//! No error or panic crosses into C++ except as a reply.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::error::{Error, Result};
use crate::ffi::operators::{Outcome, Reply};

thread_local!(static LAST_ERROR: Cell<Option<Error>> = const { Cell::new(None) });

/// A C++ exception carries only text, so Python asks here for the type and the numbers.
pub(super) fn take_last_error() -> Option<Error> {
    LAST_ERROR.take()
}

pub(super) fn answer(mut reply: Reply, body: impl FnOnce(&mut Reply) -> Result<()>) {
    let error = match catch_unwind(AssertUnwindSafe(|| body(&mut reply))) {
        Ok(Ok(())) => return,
        Ok(Err(error)) => error,
        Err(_) => Error::Torch { message: "tch-neighbors panicked; please report this".into() },
    };
    let outcome = match error {
        Error::InvalidArgument { .. } => Outcome::ValueError,
        Error::InvalidDtype { .. } => Outcome::TypeError,
        Error::OutOfMemory { .. } => Outcome::OutOfMemory,
        _ => Outcome::Error,
    };
    reply.set(outcome, &error.to_string(), 0);
    // This fails only while the thread is ending.
    let _ = LAST_ERROR.try_with(|last| last.set(Some(error)));
}
