//! One GPU's context, properties and pools.

use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::Mutex;

use once_cell::sync::OnceCell;

use super::pool::Pool;
use crate::base::{Error, GpuProblem, Result};
use crate::ffi::driver::{self, Handle};
use crate::ffi::{self, HAS_KERNELS, kernels};

/// Torch numbers its devices with an `i8`.
const MAX_GPUS: usize = 128;
/// `cudaErrorNoKernelImageForDevice` and `cudaErrorUnsupportedPtxVersion`.
const NO_KERNEL: [i32; 2] = [209, 222];
/// `cudaErrorInsufficientDriver`.
const OLD_DRIVER: i32 = 35;

// The device's attributes.
const MULTIPROCESSORS: u32 = 16;
const CAPABILITY_MAJOR: u32 = 75;
const CAPABILITY_MINOR: u32 = 76;

pub(crate) struct Gpu {
    pub index: i32,
    pub multiprocessors: i32,
    pub memory: usize,
    capability: (i32, i32),
    compiled_for: OnceCell<i32>,
    context: Handle,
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
        let gpu =
            GPUS.get(index).ok_or_else(|| Error::argument("device", "a CUDA device", index))?;
        gpu.get_or_try_init(|| Self::open(index as i32))
    }

    fn open(index: i32) -> Result<Self> {
        let (mut device, mut memory, mut context) = (0, 0, null_mut());
        // SAFETY: these take only numbers, and `device` comes from the driver.
        unsafe {
            driver::cuInit(0)?;
            let _mode = RelaxedCapture::enter();
            driver::cuDeviceGet(&mut device, index)?;
            driver::cuDeviceTotalMem_v2(&mut memory, device)?;
            driver::cuDevicePrimaryCtxRetain(&mut context, device)?;
            let attribute = |attribute| {
                let mut value = 0;
                driver::cuDeviceGetAttribute(&mut value, attribute, device).map(|()| value)
            };
            Ok(Self {
                index,
                multiprocessors: attribute(MULTIPROCESSORS)?,
                memory,
                capability: (attribute(CAPABILITY_MAJOR)?, attribute(CAPABILITY_MINOR)?),
                context,
                compiled_for: OnceCell::new(),
                pool: Mutex::default(),
            })
        }
    }

    /// Makes this GPU current until the guard drops. Our driver calls and launches all need one.
    /// No call to torch may come in between, since its own guards may leave another GPU current.
    pub(super) fn enter(&self) -> Result<Entered> {
        let mut current = null_mut();
        // SAFETY: it only writes the handle.
        unsafe { driver::cuCtxGetCurrent(&mut current) }?;
        let pushed = current != self.context;
        if pushed {
            // SAFETY: the context is retained for good.
            unsafe { driver::cuCtxPushCurrent_v2(self.context) }?;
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
            return Err(GpuProblem::without_kernel(self.capability).into());
        }
        if code == OLD_DRIVER {
            return Err(GpuProblem::DriverTooOldForKernels.into());
        }
        // SAFETY: a `Gpu` proves that the kernels are linked, and CUDA has a literal for any code.
        Err(Error::Cuda { code, message: unsafe { ffi::text(kernels::tchn_error_name(code)) } })
    }

    /// Whether the context still works and has a kernel of ours to run. Does not wait.
    pub fn probe(&self) -> Result<()> {
        let _entered = self.enter()?;
        // SAFETY: it only writes the two numbers.
        unsafe { driver::cuMemGetInfo_v2(&mut 0, &mut 0) }?;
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
            let _ = unsafe { driver::cuCtxPopCurrent_v2(&mut null_mut()) };
        }
    }
}

/// Lets this thread allocate pinned memory and query its own events while a capture is under way,
/// here or in another thread.
struct RelaxedCapture(u32, PhantomData<*const ()>);

impl RelaxedCapture {
    fn enter() -> Self {
        const RELAXED: u32 = 2;
        let mut guard = Self(RELAXED, PhantomData);
        guard.exchange();
        guard
    }

    fn exchange(&mut self) {
        // SAFETY: the pointer is to a live mode.
        let _ = unsafe { driver::cuThreadExchangeStreamCaptureMode(&mut self.0) };
    }
}

impl Drop for RelaxedCapture {
    fn drop(&mut self) {
        self.exchange();
    }
}
