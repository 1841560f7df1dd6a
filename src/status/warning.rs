//! Where a warning goes.

use std::sync::{PoisonError, RwLock};

use crate::base::Result;
use crate::torch;

type WarningHandler = extern "C" fn(text: *const u8, length: usize);

static WARNING_HANDLER: RwLock<Option<WarningHandler>> = RwLock::new(None);

/// For the Python package: torch's own warnings do not reach `warnings` from an operator.
#[unsafe(no_mangle)]
extern "C" fn tch_neighbors_set_warning_handler(handler: Option<WarningHandler>) {
    *WARNING_HANDLER.write().unwrap_or_else(PoisonError::into_inner) = handler;
}

pub(super) fn warn(text: &str) -> Result<()> {
    let Some(handler) = *WARNING_HANDLER.read().unwrap_or_else(PoisonError::into_inner) else {
        return torch::warn(text);
    };
    handler(text.as_ptr(), text.len());
    Ok(())
}
