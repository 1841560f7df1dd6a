//! Tasks on torch's thread pool.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::base::{Error, Result};

// Part of libtorch's stable C interface.
unsafe extern "C" {
    fn torch_parallel_for(
        begin: i64,
        end: i64,
        grain: i64,
        body: extern "C" fn(i64, i64, *mut c_void),
        context: *mut c_void,
    ) -> i32;
}

/// Runs `task(0..tasks)` on torch's threads, each of which has its own `state()`. The first
/// error stops them all.
///
/// A thread works through a stretch of its own, and then helps with the others. Threads that took
/// turns would share cache lines and pages.
pub(super) fn parallel_tasks<S>(
    tasks: usize,
    state: impl Fn() -> S + Sync,
    task: impl Fn(&mut S, usize) -> Result<()> + Sync,
) -> Result<()> {
    extern "C" fn trampoline(_: i64, _: i64, context: *mut c_void) {
        // SAFETY: `context` points to the `worker` below, which outlives the parallel region.
        let worker = unsafe { *context.cast::<&(dyn Fn() + Sync)>() };
        worker();
    }

    /// On cache lines of its own.
    #[repr(align(128))]
    struct Next(AtomicUsize);

    let threads = if tasks <= 1 { 1 } else { tasks.min(tch::get_num_threads().max(1) as usize) };
    let start = |stretch: usize| tasks * stretch / threads;
    let next: Vec<_> = (0..threads).map(|stretch| Next(AtomicUsize::new(start(stretch)))).collect();
    let (arrived, failure) = (AtomicUsize::new(0), OnceLock::new());
    let crashed = || Error::Torch { message: "a worker thread failed".into() };
    let mut worker: &(dyn Fn() + Sync) = &|| {
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let (mut state, own) = (state(), arrived.fetch_add(1, Relaxed));
            for stretch in (own..own + threads).map(|stretch| stretch % threads) {
                // Looking first spares a finished stretch a write from every thread.
                let (next, end) = (&next[stretch].0, start(stretch + 1));
                let take = || (next.load(Relaxed) < end).then(|| next.fetch_add(1, Relaxed));
                std::iter::from_fn(take)
                    .take_while(|&index| index < end && failure.get().is_none())
                    .try_for_each(|index| task(&mut state, index))?;
            }
            Ok(())
        }));
        if let Err(error) = outcome.unwrap_or_else(|_| Err(crashed())) {
            failure.get_or_init(|| error);
        }
    };
    let code = if threads == 1 {
        worker();
        0
    } else {
        // SAFETY: the call returns only after every `trampoline` has, and none unwinds.
        unsafe { torch_parallel_for(0, threads as i64, 1, trampoline, (&raw mut worker).cast()) }
    };
    failure.into_inner().or_else(|| (code != 0).then(crashed)).map_or(Ok(()), Err)
}
