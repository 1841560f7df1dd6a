//! What a `NeighborList` remembers between calls, in Rust and in Python alike.

use std::sync::MutexGuard;

use super::capacity::Planner;
use super::dispatch;
use super::history::History;
use super::skin::Skin;
use crate::base::{Error, PerProcess, Result};
use crate::cuda::Queue;
use crate::layout::Outputs;
use crate::request::{Format, Request};
use crate::status::{NeighborStatus, warn_of_unread};
use crate::torch::autograd_moment;

/// Any thread may use it, and so may a forked child.
#[derive(Debug)]
pub(crate) struct List {
    skin: f64,
    memory: PerProcess<Memory>,
}

#[derive(Debug)]
struct Memory {
    planner: Planner,
    history: History,
    skin: Skin,
}

impl List {
    pub fn new() -> Self {
        Self { skin: 0.0, memory: PerProcess::new() }
    }

    pub fn with_skin(skin: f64) -> Result<Self> {
        if !(skin.is_finite() && skin >= 0.0) {
            return Err(Error::argument("skin", "a finite number, zero or more", skin));
        }
        Ok(Self { skin, ..Self::new() })
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock(|parents| Memory {
            planner: parents.map(|memory| memory.planner.without_calls()).unwrap_or_default(),
            history: History::default(),
            skin: Skin::new(self.skin),
        })
    }

    pub fn planner<T>(&self, action: impl FnOnce(&mut Planner) -> T) -> T {
        action(&mut self.memory().planner)
    }

    pub fn rebuilds(&self) -> Result<usize> {
        let memory = self.memory();
        if self.skin > 0.0 {
            memory.planner.wait()?;
        }
        Ok(memory.skin.rebuilds())
    }

    /// Whether a call that has just overflowed is worth repeating.
    pub fn may_grow(&self) -> bool {
        let (memory, now) = (self.memory(), autograd_moment());
        if now.is_backward() { memory.history.replays_growth(now) } else { !memory.planner.frozen }
    }

    /// Says that the next call is in the same checkpoint as the last.
    pub fn continue_checkpoint(&self) {
        self.memory().history.continues = true;
    }

    /// Learns also from a search that the caller made beside the list, at its capacity.
    pub fn follow(&self, status: &NeighborStatus, atoms: usize, captured: bool) {
        if !autograd_moment().is_backward() {
            self.planner(|planner| planner.record(status, atoms, captured));
        }
    }

    /// Sets the request's size and format, and searches.
    pub fn search(&self, request: &mut Request) -> Result<(Outputs, NeighborStatus)> {
        warn_of_unread()?;
        // Any other order would depend on when the candidates were found.
        if self.skin > 0.0 && request.format == Format::Unordered {
            request.format = Format::Sorted;
        }
        self.memory().search(request)
    }
}

impl Memory {
    fn search(&mut self, request: &mut Request) -> Result<(Outputs, NeighborStatus)> {
        let now = autograd_moment();
        if now.is_backward()
            && let Some(size) = self.history.replay(now).or(self.planner.capacity())
        {
            request.size = Some(size);
            // These positions are old, and would only displace the candidates.
            return dispatch::search_quietly(request);
        }
        let capturing = Queue::is_capturing(request.device)?;
        if !capturing {
            self.planner.collect()?;
        }
        let (outputs, status) = match self.search_as_planned(request) {
            // The plan may be far above the need, after a dense input or a jump in atoms.
            Err(Error::OutOfMemory { .. }) if !capturing && !self.planner.frozen => {
                self.planner.forget();
                self.search_as_planned(request)?
            }
            other => other?,
        };
        self.history.record(now, request.size.unwrap_or(0));
        self.planner.record(&status, request.atoms, capturing);
        Ok((outputs, status))
    }

    fn search_as_planned(&mut self, request: &mut Request) -> Result<(Outputs, NeighborStatus)> {
        request.size = self.planner.plan(request.atoms);
        let measures = request.size.is_none();
        if measures {
            let pairs = dispatch::search_quietly(request)?.0.slots;
            self.planner.learn(pairs, request.atoms);
            request.size = self.planner.plan(request.atoms);
        }
        self.skin.search(request, measures)
    }
}
