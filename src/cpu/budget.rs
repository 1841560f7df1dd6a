//! How much counting is worth doing, shared by all threads.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use once_cell::sync::OnceCell;

use super::memory;
use crate::base::limits::{MAX_EXAMINED, MAX_PAIRS};
use crate::base::{Limit, Result};

/// Threads report at least this often, in pairs.
const REPORT_EVERY: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Budget {
    counted: AtomicUsize,
    /// Before selection, which can discard pairs without end.
    examined: AtomicUsize,
    /// Set when the pairs must all fit in memory.
    bytes_per_pair: Option<usize>,
    room: OnceCell<usize>,
}

impl Budget {
    const SURELY_ROOM: usize = memory::SURELY_AVAILABLE / 64;

    pub fn new(bytes_per_pair: Option<usize>) -> Self {
        Self { bytes_per_pair, ..Self::default() }
    }

    fn spend(&self, counted: usize, examined: usize) {
        self.counted.fetch_add(counted, Relaxed);
        self.examined.fetch_add(examined, Relaxed);
    }

    /// The pairs so far, less those that threads have yet to report.
    pub fn counted(&self) -> usize {
        self.counted.load(Relaxed)
    }

    pub fn is_spent(&self) -> bool {
        let counted = self.counted.load(Relaxed);
        let measure = || self.bytes_per_pair.map_or(MAX_PAIRS, |bytes| memory::available() / bytes);
        self.examined.load(Relaxed) > MAX_EXAMINED
            || (counted > Self::SURELY_ROOM
                && counted > *self.room.get_or_init(|| measure().min(MAX_PAIRS)))
    }

    /// What fits in memory if that is what stopped the count, or else the pair limit.
    pub fn room(&self) -> usize {
        self.room
            .get()
            .copied()
            .filter(|&room| self.counted.load(Relaxed) > room)
            .unwrap_or(MAX_PAIRS)
    }
}

/// One thread's share of a budget.
pub(super) struct Meter<'a> {
    budget: &'a Budget,
    counted: usize,
    examined: usize,
}

impl<'a> Meter<'a> {
    pub fn new(budget: &'a Budget) -> Self {
        Self { budget, counted: 0, examined: 0 }
    }

    /// Fails once the budget is spent.
    #[inline(always)]
    pub fn add(&mut self, counted: usize, examined: usize) -> Result<()> {
        (self.counted, self.examined) = (self.counted + counted, self.examined + examined);
        if self.counted + self.examined > REPORT_EVERY {
            self.budget
                .spend(std::mem::take(&mut self.counted), std::mem::take(&mut self.examined));
            if self.budget.is_spent() {
                return Err(Limit::Pairs.into());
            }
        }
        Ok(())
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        self.budget.spend(self.counted, self.examined);
    }
}
