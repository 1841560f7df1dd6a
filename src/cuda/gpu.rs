//! One GPU's context, properties and pools.

use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::Mutex;

use cudarc::driver::sys::{self, CUdevice_attribute::*, CUstreamCaptureMode};
use cudarc::driver::{DriverError, result};
use once_cell::sync::{Lazy, OnceCell};

use super::pool::Pool;
use crate::base::{Error, GpuProblem, Result};
use crate::ffi::{self, HAS_KERNELS, kernels};

/// Torch numbers its devices with an `i8`.
const MAX_GPUS: usize = 128;
/// `cudaErrorNoKernelImageForDevice` and `cudaErrorUnsupportedPtxVersion`.
const NO_KERNEL: [i32; 2] = [209, 222];

/// cudarc panics without a driver, so this comes before any other use of it.
pub(crate) fn driver_is_present() -> bool {
    // SAFETY: it loads only the NVIDIA driver, whose initialisers have no preconditions.
    static PRESENT: Lazy<bool> = Lazy::new(|| unsafe { sys::is_culib_present() });
    *PRESENT
}

impl From<DriverError> for Error {
    fn from(error: DriverError) -> Self {
        let message = error.error_string().map(|text| text.to_string_lossy().into_owned());
        Self::Cuda { code: error.0 as i32, message: message.unwrap_or_default() }
    }
}

pub(crate) struct Gpu {
    pub index: i32,
    pub multiprocessors: i32,
    pub memory: usize,
    capability: (i32, i32),
    compiled_for: OnceCell<i32>,
    context: sys::CUcontext,
    pub(super) pool: Mutex<Pool>,
}

// SAFETY: a context handle may be used from any thread, and this one is never released.
unsafe impl Send for Gpu {}
// SAFETY: as for `Send`.
unsafe impl Sync for Gpu {}

impl Gpu {
    pub fn get(index: usize) -> Result<&'static Self> {
        static GPUS: [OnceCell<Gpu>; MAX_GPUS] = [const { OnceCell::new() }; MAX_GPUS];
        if !HAS_KERNELS {
            return Err(GpuProblem::BuiltWithoutKernels.into());
        }
        if !driver_is_present() {
            return Err(GpuProblem::NoDriver.into());
        }
        let gpu =
            GPUS.get(index).ok_or_else(|| Error::argument("device", "a CUDA device", index))?;
        gpu.get_or_try_init(|| Self::open(index as i32))
    }

    fn open(index: i32) -> Result<Self> {
        result::init()?;
        let _mode = RelaxedCapture::enter();
        let device = result::device::get(index)?;
        // SAFETY: `device` has just come from the driver.
        unsafe {
            let attribute = |attribute| result::device::get_attribute(device, attribute);
            Ok(Self {
                index,
                multiprocessors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
                memory: result::device::total_mem(device)?,
                capability: (
                    attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
                    attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
                ),
                context: result::primary_ctx::retain(device)?,
                compiled_for: OnceCell::new(),
                pool: Mutex::default(),
            })
        }
    }

    /// Makes this GPU current until the guard drops. Our driver calls and launches all need one.
    /// No call to torch may come in between, since its own guards may leave another GPU current.
    pub(super) fn enter(&self) -> Result<Entered> {
        let pushed = result::ctx::get_current()? != Some(self.context);
        if pushed {
            // SAFETY: the context is retained for good.
            unsafe { sys::cuCtxPushCurrent_v2(self.context) }.result()?;
        }
        Ok(Entered { pushed, _mode: RelaxedCapture::enter() })
    }

    /// Calls a function of `csrc/cuda` on this GPU, and interprets what it returns.
    pub(super) fn launch(&self, function: impl FnOnce() -> i32) -> Result<()> {
        let code = self.enter().map(|_entered| function())?;
        if code == 0 {
            return Ok(());
        }
        if NO_KERNEL.contains(&code) {
            let (major, minor) = self.capability;
            return Err(GpuProblem::NoKernelForGpu { major, minor }.into());
        }
        // SAFETY: a `Gpu` proves that the kernels are linked, and CUDA has a literal for any code.
        Err(Error::Cuda { code, message: unsafe { ffi::text(kernels::tchn_error_name(code)) } })
    }

    /// Whether the context still works and has a kernel of ours to run. Does not wait.
    pub fn probe(&self) -> Result<()> {
        let _entered = self.enter()?;
        result::mem_get_info()?;
        self.overlaps_launches().map(drop)
    }

    /// Whether the kernels that run here were compiled to wait for their predecessors themselves.
    pub fn overlaps_launches(&self) -> Result<bool> {
        let probe = || {
            let mut architecture = 0;
            // SAFETY: a `Gpu` proves that the kernels are linked.
            self.launch(|| unsafe { kernels::tchn_probe_kernel(&mut architecture) })
                .map(|()| architecture)
        };
        Ok(*self.compiled_for.get_or_try_init(probe)? >= 90)
    }
}

pub(super) struct Entered {
    pushed: bool,
    _mode: RelaxedCapture,
}

impl Drop for Entered {
    fn drop(&mut self) {
        if self.pushed {
            // SAFETY: pops what `enter` pushed, on the same thread.
            unsafe { sys::cuCtxPopCurrent_v2(&mut null_mut()) };
        }
    }
}

/// Lets this thread allocate pinned memory and query its own events while a capture is under way,
/// here or in another thread.
struct RelaxedCapture(CUstreamCaptureMode, PhantomData<*const ()>);

impl RelaxedCapture {
    fn enter() -> Self {
        let mut guard = Self(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED, PhantomData);
        guard.exchange();
        guard
    }

    fn exchange(&mut self) {
        // SAFETY: the pointer is to a live mode.
        unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut self.0) };
    }
}

impl Drop for RelaxedCapture {
    fn drop(&mut self) {
        self.exchange();
    }
}
