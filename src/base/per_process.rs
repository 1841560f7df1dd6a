//! State that a forked child must not inherit: it can use neither its parent's CUDA objects nor a
//! lock that another thread held.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

static FORKS: AtomicUsize = AtomicUsize::new(0);

#[derive(Debug)]
pub(crate) struct PerProcess<T: Send>(AtomicPtr<(usize, Mutex<T>)>);

impl<T: Send> PerProcess<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    /// `start` makes this process's value, given the parent's if there is one that can be read.
    /// The parent's is never dropped.
    pub fn lock(&self, start: impl FnOnce(Option<&T>) -> T) -> MutexGuard<'_, T> {
        extern "C" fn count_fork() {
            FORKS.fetch_add(1, Relaxed);
        }

        let (earlier, forks) = (self.0.load(Acquire), FORKS.load(Relaxed));
        // SAFETY: the pointer is null, or to a box that is not freed before `self` is.
        let inherited = unsafe { earlier.as_ref() };
        if inherited.is_none_or(|(made_after, _)| *made_after != forks) {
            static HOOK: Once = Once::new();
            // SAFETY: the handler is a plain function that does not unwind.
            HOOK.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(count_fork)) });
            let parents = inherited.and_then(|(_, value)| value.try_lock().ok());
            // The loser of a race leaks its fresh value.
            let fresh = Box::into_raw(Box::new((forks, Mutex::new(start(parents.as_deref())))));
            let _ = self.0.compare_exchange(earlier, fresh, AcqRel, Acquire);
        }
        // SAFETY: as above, and it is set by now.
        unsafe { &*self.0.load(Acquire) }.1.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: Send> Drop for PerProcess<T> {
    fn drop(&mut self) {
        let value = *self.0.get_mut();
        // SAFETY: the pointer is null or came from `into_raw`, and nothing borrows `self`.
        unsafe {
            if value.as_ref().is_some_and(|(made_after, _)| *made_after == FORKS.load(Relaxed)) {
                drop(Box::from_raw(value));
            }
        }
    }
}
