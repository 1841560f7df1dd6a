//! The statuses whose failure could still go unseen. Each call examines a few, and exit the rest.

use std::collections::VecDeque;
use std::io::Write;
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError, RwLock};

use super::NeighborStatus;
use super::state::State;
use super::tensor::Bindings;
use crate::error::{Error, Result};
use crate::ffi;

/// More than the one status that a call adds, and few enough to cost nothing.
const EXAMINED_PER_CALL: usize = 16;

#[derive(Default)]
pub(super) struct Registry {
    calls: VecDeque<Arc<State>>,
    /// Apart, because these stay for as long as their graphs might.
    captured: VecDeque<Arc<State>>,
    pub bindings: Bindings,
}

static REGISTRY: AtomicPtr<Mutex<Registry>> = AtomicPtr::new(null_mut());

pub(super) fn registry() -> MutexGuard<'static, Registry> {
    // A forked child can use neither its parent's events nor a lock that another thread held.
    extern "C" fn abandon_in_child() {
        REGISTRY.store(null_mut(), Release);
    }

    if REGISTRY.load(Acquire).is_null() {
        static HOOKS: Once = Once::new();
        // SAFETY: the handlers are plain functions that do not unwind.
        HOOKS.call_once(|| unsafe {
            libc::pthread_atfork(None, None, Some(abandon_in_child));
            libc::atexit(report_at_exit);
        });
        // The loser of a race leaks an empty registry.
        let fresh = Box::into_raw(Box::default());
        let _ = REGISTRY.compare_exchange(null_mut(), fresh, AcqRel, Acquire);
    }
    // SAFETY: it is set by now, to a box that is never freed.
    unsafe { &*REGISTRY.load(Acquire) }.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Exit handlers run last to first, so this second one runs while the driver is still up.
pub(super) fn report_before_cuda_exits() {
    static HOOK: Once = Once::new();
    // SAFETY: the handler is a plain function that does not unwind.
    HOOK.call_once(|| _ = unsafe { libc::atexit(report_at_exit) });
}

pub(super) fn watch(state: &Arc<State>) {
    if state.captured.is_some() {
        registry().captured.push_back(state.clone());
    } else if state.glance().is_none_or(|report| report.fault != 0) {
        registry().calls.push_back(state.clone());
    }
}

/// The statuses of the calls in one capture.
pub(crate) fn captured_in(capture: u64) -> Vec<NeighborStatus> {
    let registry = registry();
    let states = registry.captured.iter();
    let matching =
        states.filter(|state| state.captured.as_ref().is_some_and(|c| c.capture == capture));
    matching
        .map(|state| NeighborStatus { state: state.clone(), _held: state.held.clone() })
        .collect()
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

type WarningHandler = extern "C" fn(text: *const u8, length: usize);

static WARNING_HANDLER: RwLock<Option<WarningHandler>> = RwLock::new(None);

/// For the Python package: torch's own warnings do not reach `warnings` from an operator.
#[unsafe(no_mangle)]
extern "C" fn tch_neighbors_set_warning_handler(handler: Option<WarningHandler>) {
    *WARNING_HANDLER.write().unwrap_or_else(PoisonError::into_inner) = handler;
}

fn warn(text: &str) -> Result<()> {
    let Some(handler) = *WARNING_HANDLER.read().unwrap_or_else(PoisonError::into_inner) else {
        return ffi::torch::warn(text);
    };
    handler(text.as_ptr(), text.len());
    Ok(())
}

/// Returns whether `state` needs further watching.
fn examine(state: &State, crowded: bool, lost: &mut Vec<Error>) -> bool {
    // Asked before the flag is read, so that a last replay cannot slip in between.
    let (held, can_run_again) = (state.is_held(), state.can_run_again());
    let Some(report) = state.glance() else { return can_run_again || state.captured.is_none() };
    // Whoever holds a status may count on its event, and asking CUDA about that takes time.
    if held && !state.is_settled() && !(crowded && state.peek().is_ok_and(|done| done.is_some())) {
        return true;
    }
    let unread = report.fault != 0 && !state.failure_was_read();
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
