//! What the handles of one status share.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, PoisonError, RwLock};

use once_cell::sync::OnceCell;

use crate::base::{Error, FaultKind, Report, Result};
use crate::cuda::{Capture, PinnedFlag};
use crate::torch::WeakStorage;

pub(super) struct Captured {
    pub capture: u64,
    /// Shared with the graph for as long as that can run. It costs every replay 1.6 µs, so there
    /// is one only when the flag has more to give back than its own 64 bytes.
    token: Option<Arc<()>>,
    /// Set by a `CudaGraph` when it drops. Other graphs do not say.
    pub graph_dropped: AtomicBool,
}

#[derive(Default)]
pub(super) struct State {
    /// The final outcome. A captured call never has one.
    settled: OnceCell<Report>,
    /// Goes back to the pool as soon as the outcome is settled.
    flag: RwLock<Option<PinnedFlag>>,
    pub captured: Option<Captured>,
    pub held: Arc<()>,
    /// The status tensor, when callers hold that instead of a handle.
    pub tensor: OnceCell<WeakStorage>,
    /// The stream of a search that has written its count a second time, after the status's words.
    pub spare_count_on: OnceCell<usize>,
    pub spare_count_is_taken: AtomicBool,
    /// That of the list which this one follows from. A failure that they share is read only once.
    pub source: OnceCell<Arc<State>>,
    /// Another list follows from this one, and warns in its place.
    pub is_passed_on: AtomicBool,
    failure_read: AtomicBool,
    checked: AtomicBool,
    /// The most pairs that a caller has been told it needs. A reset keeps it.
    pub need_read: AtomicUsize,
}

impl State {
    pub fn known(report: Report) -> Self {
        let mut state = Self::default();
        state.settled = report.into();
        state
    }

    pub fn queued(flag: PinnedFlag, capture: Option<&Capture>) -> Result<Self> {
        let mut state = Self::default();
        if let Some(capture) = capture {
            let token = flag.holds_memory().then(|| capture.token()).transpose()?;
            state.captured =
                Some(Captured { capture: capture.id, token, graph_dropped: false.into() });
        }
        state.flag = Some(flag).into();
        Ok(state)
    }

    /// Runs `action` unless the outcome is settled.
    fn with_flag<T>(&self, action: impl FnOnce(&PinnedFlag) -> T) -> Option<T> {
        if self.settled.get().is_some() {
            return None;
        }
        self.flag.read().unwrap_or_else(PoisonError::into_inner).as_ref().map(action)
    }

    /// The outcome if a run has ended, with no call to CUDA.
    pub fn glance(&self) -> Option<Report> {
        self.with_flag(PinnedFlag::read).unwrap_or_else(|| self.settled.get().copied())
    }

    /// Keeps the outcome of an ordinary call that has ended, and frees its flag if no other thread
    /// is waiting on it.
    fn settle(&self) -> Option<Report> {
        let report = self.glance()?;
        if self.captured.is_none()
            && self.settled.set(report).is_ok()
            && let Some(flag) = self.flag.try_write().ok().and_then(|mut flag| flag.take())
        {
            // SAFETY: the call has written its flag's last word, and no graph repeats it.
            unsafe { flag.recycle() };
        }
        Some(report)
    }

    /// Returns false during capture, when waiting is not allowed.
    pub fn wait(&self) -> Result<bool> {
        let waited = self.with_flag(|flag| match flag.gpu.current_capture()? {
            Some(_) => Ok(false),
            None => flag.wait().map(|()| true),
        });
        waited.unwrap_or(Ok(true))
    }

    pub fn check(&self) -> Result<()> {
        if !self.wait()? {
            return Ok(());
        }
        self.checked.store(true, Relaxed);
        self.read(self.settle().ok_or(Error::NotReplayed)?)
    }

    pub fn peek(&self) -> Result<Option<Report>> {
        // A sticky failure stands whatever later replays bring.
        if let Some(report) = self.glance().filter(|report| report.fault != 0)
            && self.captured.is_some()
        {
            return Ok(Some(report));
        }
        let done = self.with_flag(|flag| {
            let still_capturing = self.captured.is_some() && flag.gpu.current_capture()?.is_some();
            Ok::<_, Error>(!still_capturing && flag.is_done()?)
        });
        Ok(if done.transpose()? == Some(false) { None } else { self.settle() })
    }

    /// Hands `report` to a caller.
    pub fn read(&self, report: Report) -> Result<()> {
        if let Some(source) = self.source_that_failed_alike() {
            let _ = source.read(report);
        }
        if report.is(FaultKind::TooManyPairs) {
            self.need_read.fetch_max(report.required as usize, Relaxed);
        }
        report.outcome().map(drop).inspect_err(|_| self.failure_read.store(true, Relaxed))
    }

    pub fn reset(&self) -> Result<()> {
        let clear = |flag: &PinnedFlag| {
            if flag.gpu.current_capture()?.is_some() {
                return Err(Error::argument("reset", "a call outside graph capture", "one inside"));
            }
            flag.wait()?;
            flag.clear_failure();
            self.failure_read.store(false, Relaxed);
            Ok(())
        };
        self.captured.as_ref().and_then(|_| self.with_flag(clear)).unwrap_or(Ok(()))
    }

    /// For exit, when the driver may be gone and the flag's memory with it.
    pub fn last_look(&self) -> Option<Report> {
        self.with_flag(PinnedFlag::wait).transpose().ok()?;
        self.glance()
    }

    pub fn is_settled(&self) -> bool {
        self.settled.get().is_some()
    }

    pub fn failure_was_read(&self) -> bool {
        self.failure_read.load(Relaxed)
            || self.source_that_failed_alike().is_some_and(State::failure_was_read)
    }

    fn source_that_failed_alike(&self) -> Option<&State> {
        let (source, failure) =
            (self.source.get()?, |state: &State| state.glance()?.outcome().err());
        (failure(self)? == failure(source)?).then_some(source)
    }

    pub fn was_checked(&self) -> bool {
        self.checked.load(Relaxed)
    }

    /// Whether a caller could still read this status, beside the holders of `known` handles.
    pub fn is_held(&self, known: usize) -> bool {
        Arc::strong_count(&self.held) > 1 + known
            || self.tensor.get().is_some_and(WeakStorage::is_alive)
    }

    pub fn can_run_again(&self) -> bool {
        match &self.captured {
            None => false,
            Some(Captured { token: Some(token), .. }) => Arc::strong_count(token) > 1,
            Some(Captured { graph_dropped, .. }) => {
                !graph_dropped.load(Relaxed)
                    || self.with_flag(PinnedFlag::is_done) != Some(Ok(true))
            }
        }
    }
}

impl Drop for State {
    fn drop(&mut self) {
        let ended = match self.captured {
            Some(_) => !self.can_run_again(),
            None => self.glance().is_some(),
        };
        if ended && let Some(flag) = self.flag.get_mut().ok().and_then(Option::take) {
            // SAFETY: the call has written its flag, or its graph and all replays are gone.
            unsafe { flag.recycle() };
        }
    }
}
