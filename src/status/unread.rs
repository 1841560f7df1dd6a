//! The statuses whose failure could still go unseen. Each call examines a few, and exit the rest.

use std::io::Write;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Once};

use super::registry::{Registry, registry};
use super::state::State;
use super::warning::warn;
use crate::base::{Error, Result};

/// More than the one status that a call adds, and few enough to cost nothing.
const EXAMINED_PER_CALL: usize = 16;

fn report_at_exit_once(hook: &Once) {
    // SAFETY: the handler is a plain function that does not unwind.
    hook.call_once(|| _ = unsafe { libc::atexit(report_at_exit) });
}

/// Exit handlers run last to first, so this one runs while the driver is still up.
pub(super) fn report_before_cuda_exits() {
    static HOOK: Once = Once::new();
    report_at_exit_once(&HOOK);
}

pub(super) fn watch(state: &Arc<State>) {
    static HOOK: Once = Once::new();
    report_at_exit_once(&HOOK);
    if state.captured.is_some() {
        registry().captured.push_back(state.clone());
    } else if state.glance().is_none_or(|report| report.fault != 0) {
        registry().calls.push_back(state.clone());
    }
}

/// Warns of failures that were dropped unread. Never waits.
pub(crate) fn warn_of_unread() -> Result<()> {
    let mut lost = Vec::new();
    let mut registry = registry();
    let Registry { calls, captured, .. } = &mut *registry;
    for (crowded, queue) in [(calls.len() > EXAMINED_PER_CALL, calls), (false, captured)] {
        for _ in 0..queue.len().min(EXAMINED_PER_CALL) {
            if let Some(state) = queue.pop_front()
                && examine(&state, crowded, &mut lost)
            {
                queue.push_back(state);
            }
        }
    }
    drop(registry);
    lost.iter().try_for_each(|error| warn(&message(error)))
}

/// Returns whether `state` needs further watching.
fn examine(state: &State, crowded: bool, lost: &mut Vec<Error>) -> bool {
    // Asked before the flag is read, so that a last replay cannot slip in between.
    let (held, can_run_again) = (state.is_held(0), state.can_run_again());
    let Some(report) = state.glance() else { return can_run_again || state.captured.is_none() };
    // Whoever holds a status may count on its event, and asking CUDA about that takes time.
    if held && !state.is_settled() && !(crowded && state.peek().is_ok_and(|done| done.is_some())) {
        return true;
    }
    let unread =
        report.fault != 0 && !state.failure_was_read() && !state.is_passed_on.load(Relaxed);
    if unread && !held {
        lost.extend(state.read(report).err());
    }
    can_run_again || (unread && held)
}

/// Waits for every watched call, and returns a warning for each failure that nobody has read.
pub(crate) fn flush_unread() -> Vec<String> {
    let watched: Vec<_> = {
        let registry = registry();
        registry.calls.iter().chain(&registry.captured).cloned().collect()
    };
    let unread = watched.iter().filter(|state| !state.failure_was_read());
    let errors = unread.filter_map(|state| state.read(state.last_look()?).err());
    errors.map(|error| message(&error)).collect()
}

extern "C" fn report_at_exit() {
    for warning in flush_unread() {
        // With stderr closed there is nobody left to tell.
        let _ = writeln!(std::io::stderr(), "Warning: {warning}");
    }
}

fn message(error: &Error) -> String {
    format!("tch-neighbors: a search failed, leaving NaN, and its status was never read: {error}")
}
