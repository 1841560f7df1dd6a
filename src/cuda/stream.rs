//! Torch's streams, and the capture that one may be part of.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

use tch::Device;

use super::gpu::Gpu;
use crate::base::Result;
use crate::ffi::driver::{self, Handle};
use crate::ffi::torch_cuda::*;

/// One of torch's streams, which are never destroyed.
#[derive(Clone, Copy)]
pub(crate) struct Stream {
    pub gpu: &'static Gpu,
    id: i64,
    pub handle: *mut c_void,
}

// SAFETY: a stream handle may be used from any thread.
unsafe impl Send for Stream {}
// SAFETY: as for `Send`.
unsafe impl Sync for Stream {}

impl Stream {
    pub fn current(gpu: &'static Gpu) -> Result<Self> {
        let (mut id, mut handle) = (0, null_mut());
        // SAFETY: a `Gpu` proves that the shim is linked, and the shim checks the index.
        unsafe { tchn_stream_current(gpu.index, &mut id, &mut handle) }.into_result()?;
        Ok(Self { gpu, id, handle })
    }

    pub fn from_pool(gpu: &'static Gpu) -> Result<Self> {
        let (mut id, mut handle) = (0, null_mut());
        // SAFETY: as in `current`.
        unsafe { tchn_stream_from_pool(gpu.index, &mut id, &mut handle) }.into_result()?;
        Ok(Self { gpu, id, handle })
    }

    pub fn make_current(self) -> Result<()> {
        // SAFETY: the id came from torch.
        unsafe { tchn_stream_set_current(self.gpu.index, self.id) }.into_result()
    }

    /// Later work here runs after the work that `other` has now.
    pub fn wait_for(self, other: Self) -> Result<()> {
        // SAFETY: both ids came from torch.
        unsafe { tchn_stream_wait(self.gpu.index, self.id, other.id) }.into_result()
    }

    pub fn synchronize(self) -> Result<()> {
        // SAFETY: the id came from torch.
        unsafe { tchn_stream_synchronize(self.gpu.index, self.id) }.into_result()
    }

    fn capture(self) -> Result<Option<Capture>> {
        // The default stream cannot be captured.
        if self.handle.is_null() {
            return Ok(None);
        }
        let _entered = self.gpu.enter()?;
        const NOT_CAPTURING: u32 = 0;
        const CAPTURING: u32 = 1;
        let (mut state, mut id, mut graph) = (NOT_CAPTURING, 0, null_mut());
        // SAFETY: the stream lives, and the driver allows null for the dependencies.
        unsafe {
            driver::cuStreamGetCaptureInfo_v2(
                self.handle,
                &mut state,
                &mut id,
                &mut graph,
                null_mut(),
                null_mut(),
            )
        }?;
        match state {
            NOT_CAPTURING => Ok(None),
            CAPTURING => Ok(Some(Capture { id, graph })),
            _ => Err(driver::error(driver::CAPTURE_INVALIDATED)),
        }
    }
}

impl Gpu {
    /// The capture that torch's current stream is part of.
    pub fn current_capture(&'static self) -> Result<Option<Capture>> {
        Stream::current(self)?.capture()
    }
}

/// Where this thread's work on a GPU goes now.
pub(crate) struct Queue {
    pub stream: Stream,
    pub capture: Option<Capture>,
}

impl Queue {
    /// `None` for the CPU.
    pub fn on(device: Device) -> Result<Option<Self>> {
        let Device::Cuda(index) = device else { return Ok(None) };
        let stream = Stream::current(Gpu::get(index)?)?;
        Ok(Some(Self { stream, capture: stream.capture()? }))
    }

    pub fn is_capturing(device: Device) -> Result<bool> {
        Ok(Self::on(device)?.is_some_and(|queue| queue.capture.is_some()))
    }
}

/// A capture under way.
pub(crate) struct Capture {
    pub id: u64,
    graph: Handle,
}

impl Capture {
    /// A token that the graph shares until it, its copies and their last replays are all gone.
    pub fn token(&self) -> Result<Arc<()>> {
        // The driver calls this on a thread of its own, where no CUDA call is allowed.
        unsafe extern "C" fn release(share: *mut c_void) {
            // SAFETY: `share` came from `into_raw` below, and the driver calls this once.
            drop(unsafe { Arc::<()>::from_raw(share.cast()) });
        }

        const NO_DESTRUCTOR_SYNC: u32 = 1;
        const MOVE_REFERENCE: u32 = 1;
        let (token, mut object) = (Arc::new(()), null_mut());
        let share = Arc::into_raw(token.clone()).cast_mut().cast();
        // SAFETY: the graph lives while it is being captured, and takes our one reference.
        unsafe {
            driver::cuUserObjectCreate(&mut object, share, release, 1, NO_DESTRUCTOR_SYNC)?;
            driver::cuGraphRetainUserObject(self.graph, object, 1, MOVE_REFERENCE)?;
        }
        Ok(token)
    }
}
