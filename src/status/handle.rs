//! The status as callers hold it.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

use super::registry::registry;
use super::state::State;
use super::unread;
use crate::base::{Report, Result};
use crate::cuda::{PinnedFlag, Queue};

/// Whether a search succeeded: on CUDA, a flag in pinned memory with an event behind it.
///
/// Clones share one status. Dropping the last never blocks; if it failed and nobody has read that,
/// a warning follows at a later call or at exit.
///
/// The status of a call captured in a CUDA graph is sticky. It keeps the first error, and the
/// largest `required`, of all replays until [`reset`](Self::reset).
#[derive(Clone)]
#[must_use = "check it, or a failure is only a warning"]
pub struct NeighborStatus {
    pub(super) state: Arc<State>,
    /// Shared by the callers' handles alone, so that the list of unread ones can tell them apart.
    _held: Arc<()>,
}

impl NeighborStatus {
    /// Waits for the search alone, never for later work, and returns its error.
    ///
    /// Later checks are free, except that a captured status always waits for the latest replay.
    /// During capture nothing can be known yet: this returns `Ok` and does not count as a check.
    ///
    /// # Errors
    /// The search's fault, every time; [`Error::NotReplayed`](crate::Error::NotReplayed) for a
    /// captured call that has never run.
    pub fn check(&self) -> Result<()> {
        self.state.check()
    }

    /// Never blocks: pending, fine, or the error.
    pub fn poll(&self) -> Poll<Result<()>> {
        match self.state.peek() {
            Ok(None) => Poll::Pending,
            Ok(Some(report)) => Poll::Ready(self.state.read(report)),
            Err(error) => Poll::Ready(Err(error)),
        }
    }

    /// Waits for queued replays, then clears a captured status. Any other status keeps its outcome.
    pub fn reset(&self) -> Result<()> {
        self.state.reset()
    }

    pub(super) fn holding(state: Arc<State>) -> Self {
        Self { _held: state.held.clone(), state }
    }

    fn new(state: State) -> Self {
        let status = Self::holding(Arc::new(state));
        unread::watch(&status.state);
        status
    }

    /// The statuses of the calls in one capture.
    pub(crate) fn captured_in(capture: u64) -> Vec<Self> {
        let is_in =
            |state: &&Arc<State>| state.captured.as_ref().is_some_and(|c| c.capture == capture);
        registry().captured.iter().filter(is_in).cloned().map(Self::holding).collect()
    }

    pub(crate) fn known(report: Report) -> Self {
        Self::new(State::known(report))
    }

    pub(crate) fn queued(flag: PinnedFlag, queue: &Queue) -> Result<Self> {
        unread::report_before_cuda_exits();
        State::queued(flag, queue.capture.as_ref()).map(Self::new)
    }

    /// Says that this is the status of a list which follows from that of `source`.
    pub(crate) fn inherit_from(&self, source: &Self) {
        let _ = self.state.source.set(source.state.clone());
        // Across a capture's edge, one of the two may run without the other.
        let capture = |status: &Self| status.state.captured.as_ref().map(|graph| graph.capture);
        if capture(self) == capture(source) {
            source.state.is_passed_on.store(true, std::sync::atomic::Ordering::Relaxed);
        }
    }

    /// The outcome so far, without blocking and without counting as read.
    pub(crate) fn peek(&self) -> Result<Option<Report>> {
        self.state.peek()
    }

    /// Waits without counting as read.
    pub(crate) fn wait(&self) -> Result<()> {
        self.state.wait().map(drop)
    }

    /// Whether the outcome is known and can no longer change.
    pub(crate) fn is_settled(&self) -> bool {
        self.state.is_settled()
    }

    /// Whether a caller has been handed this status's error.
    pub(crate) fn failure_was_read(&self) -> bool {
        self.state.failure_was_read()
    }

    /// The `required` of the largest overflow that a caller has been handed, even before a reset.
    pub(crate) fn need_read(&self) -> Option<usize> {
        Some(self.state.need_read.load(Relaxed)).filter(|&pairs| pairs > 0)
    }

    /// Its graph will queue no more replays.
    pub(crate) fn outlive_graph(&self) {
        if let Some(captured) = &self.state.captured {
            captured.graph_dropped.store(true, Relaxed);
        }
    }

    /// Whether anyone but the holder of this handle could still read the status.
    pub(crate) fn is_shared(&self) -> bool {
        self.state.is_held(1)
    }

    /// Whether a caller has waited for this status.
    pub(crate) fn was_checked(&self) -> bool {
        self.state.was_checked()
    }

    /// A failure that the flag already shows, with no call to CUDA.
    pub(crate) fn raise_known_failure(&self) -> Result<()> {
        self.state.glance().map_or(Ok(()), |report| self.state.read(report))
    }
}

impl fmt::Debug for NeighborStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_tuple("NeighborStatus")
            .field(&self.state.glance().map(Report::outcome))
            .finish()
    }
}
