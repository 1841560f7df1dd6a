//! `csrc/torch/runtime.cpp`, and torch's thread pool.

use std::ffi::{CString, c_char, c_long, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use tch::Tensor;
use torch_sys::C_tensor;

use super::{Thrown, text};
use crate::error::{Error, Result};

/// Mirrors `TensorLayout`. Unless `strided` is set, nothing else is.
#[repr(C)]
#[derive(Default)]
pub(crate) struct Layout {
    pub sizes: [i64; 3],
    pub dimensions: i64,
    pub device_index: i32,
    pub scalar_type: i32,
    pub on_cpu: bool,
    pub on_cuda: bool,
    pub strided: bool,
    /// Its memory holds its values in order, with no lazy negation.
    pub plain: bool,
    pub wants_gradient: bool,
}

unsafe extern "C" {
    fn tchn_describe(tensor: *const C_tensor, layout: &mut Layout) -> Thrown;
    safe fn tchn_scalar_type_name(scalar_type: i32) -> *const c_char;
    pub safe fn tchn_deterministic() -> bool;
    pub safe fn tchn_set_deterministic(on: bool);
    fn tchn_warn(message: *const c_char) -> Thrown;
    pub safe fn tchn_torch_cuda_loaded() -> bool;
    pub safe fn tchn_torch_cuda_version() -> c_long;
    safe fn tchn_torch_version() -> *const c_char;
    fn tchn_storage_identity(tensor: *const C_tensor) -> *const c_void;
    fn tchn_weak_storage_new(tensor: *const C_tensor) -> *mut c_void;
    fn tchn_weak_storage_expired(weak: *const c_void) -> bool;
    fn tchn_weak_storage_free(weak: *mut c_void);
    fn torch_parallel_for(
        begin: i64,
        end: i64,
        grain: i64,
        body: extern "C" fn(i64, i64, *mut c_void),
        context: *mut c_void,
    ) -> i32;
}

impl Layout {
    pub fn of(tensor: &Tensor) -> Result<Self> {
        let mut layout = Self::default();
        // SAFETY: the pointer is that of a live tensor.
        unsafe { tchn_describe(tensor.as_ptr(), &mut layout) }.into_result()?;
        Ok(layout)
    }
}

pub(crate) fn dtype_name(scalar_type: i32) -> String {
    // SAFETY: torch returns a string literal for any number.
    unsafe { text(tchn_scalar_type_name(scalar_type)) }
}

/// The version of the libtorch headers that this crate was built with.
pub(crate) fn torch_version() -> String {
    // SAFETY: a string literal.
    unsafe { text(tchn_torch_version()) }
}

pub(crate) fn warn(message: &str) -> Result<()> {
    let message = CString::new(message).unwrap_or_default();
    // SAFETY: a live C string.
    unsafe { tchn_warn(message.as_ptr()) }.into_result()
}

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

/// Runs `task(0..tasks)` on torch's threads, each of which has its own `state()`.
///
/// A thread works through a stretch of its own, and then helps with the others. Threads that took
/// turns would write side by side, and all wait for the same fresh huge page.
pub(crate) fn parallel_tasks<S>(
    tasks: usize,
    state: impl Fn() -> S + Sync,
    task: impl Fn(&mut S, usize) + Sync,
) -> Result<()> {
    extern "C" fn trampoline(_: i64, _: i64, context: *mut c_void) {
        // SAFETY: `context` points to the `worker` below, which outlives the parallel region.
        let worker = unsafe { *context.cast::<&(dyn Fn() + Sync)>() };
        worker();
    }

    let threads = if tasks <= 1 { 1 } else { tch::get_num_threads().max(1) as usize };
    let start = |stretch: usize| tasks * stretch / threads;
    let next: Vec<_> = (0..threads).map(|stretch| AtomicUsize::new(start(stretch))).collect();
    let (arrived, panicked) = (AtomicUsize::new(0), AtomicBool::new(false));
    let mut worker: &(dyn Fn() + Sync) = &|| {
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let (mut state, own) = (state(), arrived.fetch_add(1, Relaxed));
            for stretch in (own..own + threads).map(|stretch| stretch % threads) {
                std::iter::repeat_with(|| next[stretch].fetch_add(1, Relaxed))
                    .take_while(|&index| index < start(stretch + 1))
                    .for_each(|index| task(&mut state, index));
            }
        }));
        panicked.fetch_or(outcome.is_err(), Relaxed);
    };
    let code = if tasks <= 1 {
        worker();
        0
    } else {
        // SAFETY: the call returns only after every `trampoline` has, and none unwinds.
        unsafe { torch_parallel_for(0, tasks as i64, 1, trampoline, (&raw mut worker).cast()) }
    };
    if code != 0 || panicked.into_inner() {
        return Err(Error::Torch { message: "a worker thread failed".into() });
    }
    Ok(())
}
