//! A tensor's storage, watched from a distance.

use std::ffi::c_void;

use tch::Tensor;

use crate::ffi::runtime::*;

/// Tells whether anyone still holds a tensor's storage or has written to it, and keeps its identity
/// from being reused.
pub(crate) struct WeakStorage(*mut c_void);

// SAFETY: the reference counts behind it are atomic.
unsafe impl Send for WeakStorage {}
// SAFETY: as for `Send`.
unsafe impl Sync for WeakStorage {}

impl WeakStorage {
    /// # Safety
    /// `tensor` has a storage.
    pub unsafe fn new(tensor: &Tensor) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { tchn_watch_new(tensor.as_ptr()) })
    }

    /// # Safety
    /// `tensor` has a storage.
    pub unsafe fn identity(tensor: &Tensor) -> usize {
        // SAFETY: the caller's promise.
        unsafe { tchn_storage_identity(tensor.as_ptr()) }.addr()
    }

    /// Whether torch has counted no write since, through the watched tensor or through `alias`.
    pub fn is_unwritten(&self, alias: &Tensor) -> bool {
        // SAFETY: the watch lives until `drop`, and the tensor is live.
        unsafe { tchn_watch_unwritten(self.0, alias.as_ptr()) }
    }

    pub fn is_alive(&self) -> bool {
        // SAFETY: the pointer lives until `drop`.
        !unsafe { tchn_watch_expired(self.0) }
    }
}

impl Drop for WeakStorage {
    fn drop(&mut self) {
        // SAFETY: made by `tchn_watch_new`, and freed only here.
        unsafe { tchn_watch_free(self.0) }
    }
}

/// Makes a tensor whose writes torch counts, which in inference mode it otherwise would not.
pub(crate) fn with_counted_writes<T>(make: impl FnOnce() -> T) -> T {
    struct Restore(*mut c_void);

    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: the guard is null or was made on this thread, and is freed only here.
            unsafe { tchn_restore_inference_mode(self.0) }
        }
    }

    let _restore = Restore(tchn_leave_inference_mode());
    make()
}
