//! The statuses that this process keeps track of.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, MutexGuard};

use super::state::State;
use crate::base::PerProcess;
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

pub(super) fn registry() -> MutexGuard<'static, Registry> {
    static REGISTRY: PerProcess<Registry> = PerProcess::new();
    REGISTRY.lock(|_| Registry::default())
}
