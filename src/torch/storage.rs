//! A tensor's storage, watched from a distance.

use std::ffi::c_void;

use tch::Tensor;

use crate::ffi::runtime::*;

/// Tells whether anyone still holds a tensor's storage, and keeps its identity from being reused.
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
        Self(unsafe { tchn_weak_storage_new(tensor.as_ptr()) })
    }

    /// # Safety
    /// `tensor` has a storage.
    pub unsafe fn identity(tensor: &Tensor) -> usize {
        // SAFETY: the caller's promise.
        unsafe { tchn_storage_identity(tensor.as_ptr()) }.addr()
    }

    pub fn is_alive(&self) -> bool {
        // SAFETY: the pointer lives until `drop`.
        !unsafe { tchn_weak_storage_expired(self.0) }
    }
}

impl Drop for WeakStorage {
    fn drop(&mut self) {
        // SAFETY: made by `tchn_weak_storage_new`, and freed only here.
        unsafe { tchn_weak_storage_free(self.0) }
    }
}
