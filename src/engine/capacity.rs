//! Chooses a loop's capacity from what its earlier calls reported.

use std::collections::VecDeque;
use std::thread::{self, ThreadId};

use crate::base::limits::MAX_PAIRS;
use crate::base::{Error, FaultKind, Report, Result};
use crate::status::NeighborStatus;
use crate::torch::is_deterministic;

/// A quarter more than the pairs, and a little more for small systems, whose counts swing widely.
fn with_headroom(pairs: usize) -> usize {
    (pairs.saturating_add(pairs / 4 + 64)).min(MAX_PAIRS)
}

/// Growth starts when less than a tenth of the pairs is spare.
fn is_tight(pairs: usize, capacity: usize) -> bool {
    pairs.saturating_add(pairs / 10) > capacity
}

/// A capacity is wasteful when a third of it would do.
fn is_wasteful(pairs: usize, capacity: usize) -> bool {
    3 * with_headroom(pairs) < capacity
}

/// Wasteful calls in a row before the first shrinking. Each one doubles it, so that shapes settle.
const PATIENCE: usize = 16;

/// The latest captured calls that a list learns from. It cannot tell when a graph is gone.
const MAX_CAPTURED: usize = 256;

#[derive(Debug)]
struct Call {
    status: NeighborStatus,
    atoms: usize,
    thread: ThreadId,
}

#[derive(Debug, Default)]
pub(crate) struct Planner {
    capacity: Option<usize>,
    /// The least that the caller has asked for.
    reserved: usize,
    /// The atoms for which the capacity grew unmeasured, and what it was before.
    guess: Option<(usize, usize)>,
    /// The latest wasteful calls in a row, and the most pairs among them.
    wasteful: (usize, usize),
    shrinkings: u32,
    pub frozen: bool,
    /// The pairs and atoms of the latest call known.
    measured: Option<(usize, usize)>,
    /// Oldest first.
    in_flight: VecDeque<Call>,
    /// Their graphs report their errors; here they only teach.
    captured: VecDeque<NeighborStatus>,
}

impl Planner {
    /// Includes growth for an overflow that the caller has been told of.
    pub fn capacity(&self) -> Option<usize> {
        let statuses = self.in_flight.iter().map(|call| &call.status).chain(&self.captured);
        let needs = statuses.filter_map(NeighborStatus::need_read).filter(|_| !self.frozen);
        needs.map(with_headroom).chain(self.capacity).max()
    }

    /// What has been learnt, without any status.
    pub fn without_calls(&self) -> Self {
        Self { capacity: self.capacity(), in_flight: [].into(), captured: [].into(), ..*self }
    }

    pub fn start_with(&mut self, capacity: usize) {
        (self.capacity, self.reserved) = (Some(capacity), capacity);
    }

    pub fn reserve(&mut self, pairs: usize) {
        self.make_room(pairs);
        self.reserved = self.reserved.max(with_headroom(pairs));
    }

    /// Returns whether that took growth.
    fn make_room(&mut self, pairs: usize) -> bool {
        let grows = self.capacity.is_none_or(|capacity| is_tight(pairs, capacity));
        if grows {
            self.capacity = Some(with_headroom(pairs));
        }
        grows
    }

    /// Gives up room that is not needed: at once if it was only a guess.
    fn trim(&mut self, pairs: usize, atoms: usize) {
        let guess = self.guess.take_if(|(guessed_for, _)| *guessed_for == atoms);
        let Some(capacity) = self.capacity.filter(|&capacity| is_wasteful(pairs, capacity)) else {
            self.wasteful = (0, 0);
            return;
        };
        let (calls, most) = (self.wasteful.0 + 1, self.wasteful.1.max(pairs));
        self.wasteful = (calls, most);
        let least = match guess {
            Some((_, before)) => before,
            None if calls >= PATIENCE << self.shrinkings => 0,
            None => return,
        };
        let trimmed = with_headroom(most).max(least).max(self.reserved).min(capacity);
        self.shrinkings += u32::from(guess.is_none() && trimmed < capacity);
        (self.capacity, self.wasteful) = (Some(trimmed), (0, 0));
    }

    /// Starts over, so that the next call measures.
    pub fn forget(&mut self) {
        (self.capacity, self.measured, self.reserved) = (None, None, 0);
        self.captured.clear();
    }

    pub fn set_frozen(&mut self, frozen: bool) {
        (self.capacity, self.frozen) = (self.capacity(), frozen);
    }

    pub fn learn(&mut self, pairs: usize, atoms: usize) {
        if atoms > 0 {
            self.measured = Some((pairs, atoms));
            if !self.frozen || self.capacity.is_none() {
                self.make_room(pairs);
                self.trim(pairs, atoms);
            }
        }
    }

    /// The capacity for a call on `atoms` atoms, supposing as many pairs an atom as last time.
    pub fn plan(&mut self, atoms: usize) -> Option<usize> {
        self.capacity = self.capacity();
        let before = self.capacity.unwrap_or(0);
        if let Some((pairs, earlier_atoms)) = self.measured.filter(|_| !self.frozen)
            && self.make_room(pairs * atoms / earlier_atoms)
        {
            self.guess = Some((atoms, before));
        }
        self.capacity
    }

    pub fn record(&mut self, status: &NeighborStatus, atoms: usize, captured: bool) {
        if captured {
            if self.captured.len() == MAX_CAPTURED {
                self.captured.pop_front();
            }
            self.captured.push_back(status.clone());
        } else {
            self.in_flight.push_back(Call {
                status: status.clone(),
                atoms,
                thread: thread::current().id(),
            });
        }
    }

    /// Learns from the calls that have ended, and returns the first error that nobody has read and
    /// that `is_ours`. The overflows right behind an overflow are part of that one error.
    fn collect_where(&mut self, is_ours: impl Fn(&Call) -> bool) -> Result<()> {
        self.capacity = self.capacity();
        // When a call ends is a matter of timing. That the caller waited for the last one is not.
        let deterministic = is_deterministic();
        let awaited = self.in_flight.back().is_some_and(|call| call.status.was_checked());
        let (mut unread, mut at) = (Ok(()), 0);
        while let Some(call) = self.in_flight.get(at) {
            let Some(report) = call.status.peek()? else { break };
            let was_read = call.status.failure_was_read();
            if report.fault != 0 && !was_read && !is_ours(call) {
                at += 1;
                continue;
            }
            let merges = matches!(unread, Err(Error::TooManyPairs { .. })) && overflowed(&report);
            if unread.is_err() && !merges {
                break;
            }
            let outcome = call.status.raise_known_failure();
            let teaches = if deterministic {
                let is_awaited_last = awaited && at + 1 == self.in_flight.len();
                if report.fault == 0 { is_awaited_last } else { overflowed(&report) && !merges }
            } else {
                report.fault == 0 || overflowed(&report)
            };
            let atoms = call.atoms;
            self.in_flight.remove(at);
            if teaches {
                self.learn(report.required as usize, atoms);
            }
            if !was_read && !merges {
                unread = outcome;
            }
        }
        unread
    }

    /// Leaves a failure to the thread that made the call, for as long as that can still read it.
    pub fn collect(&mut self) -> Result<()> {
        self.collect_where(|call| call.thread == thread::current().id() || !call.status.is_shared())
    }

    /// Waits for every call and replay that is queued, without reading their outcomes.
    pub fn wait(&self) -> Result<()> {
        let statuses = self.in_flight.iter().map(|call| &call.status);
        statuses.chain(&self.captured).try_for_each(NeighborStatus::wait)
    }

    /// Waits for every call in flight.
    pub fn finish(&mut self) -> Result<()> {
        for call in &self.in_flight {
            call.status.wait()?;
        }
        self.collect_where(|_| true)
    }
}

fn overflowed(report: &Report) -> bool {
    report.is(FaultKind::TooManyPairs)
}
