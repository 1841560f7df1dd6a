//! The statuses that this process keeps track of.

use std::collections::{HashMap, VecDeque};
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};

use super::state::State;
use crate::torch::WeakStorage;

#[derive(Default)]
pub(super) struct Registry {
    /// Those whose failure could still go unseen.
    pub calls: VecDeque<Arc<State>>,
    /// Apart, because these stay for as long as their graphs might.
    pub captured: VecDeque<Arc<State>>,
    /// From the identity of a status tensor's storage to its status.
    pub bound: HashMap<usize, Arc<State>>,
    purge_above: usize,
}

impl Registry {
    pub fn bind(&mut self, identity: usize, state: Arc<State>) {
        if self.bound.len() > self.purge_above {
            self.bound.retain(|_, state| state.tensor.get().is_some_and(WeakStorage::is_alive));
            self.purge_above = 2 * self.bound.len() + 32;
        }
        self.bound.insert(identity, state);
    }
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
        });
        // The loser of a race leaks an empty registry.
        let fresh = Box::into_raw(Box::default());
        let _ = REGISTRY.compare_exchange(null_mut(), fresh, AcqRel, Acquire);
    }
    // SAFETY: it is set by now, to a box that is never freed.
    unsafe { &*REGISTRY.load(Acquire) }.lock().unwrap_or_else(PoisonError::into_inner)
}
