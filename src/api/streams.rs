//! Torch's CUDA streams, which tch does not expose.

use std::ffi::c_void;
use std::fmt;
use std::marker::PhantomData;

use tch::Device;

use crate::base::{Error, Result};
use crate::cuda::{Gpu, Stream};

pub(crate) fn gpu_of(device: Device) -> Result<&'static Gpu> {
    match device {
        Device::Cuda(index) => Gpu::get(index),
        other => Err(Error::argument("device", "a CUDA device", format!("{other:?}"))),
    }
}

/// One of torch's CUDA streams.
///
/// As in PyTorch, work on different streams is unordered until [`wait_for`](Self::wait_for) orders
/// it, and a tensor must outlive the work that other streams than its own do on it.
#[derive(Clone, Copy)]
pub struct CudaStream(pub(crate) Stream);

impl CudaStream {
    /// The next of the 32 streams in torch's pool for `device`.
    pub fn new(device: Device) -> Result<Self> {
        Stream::from_pool(gpu_of(device)?).map(Self)
    }

    /// The stream on which this thread's operators run on `device`.
    pub fn current(device: Device) -> Result<Self> {
        Stream::current(gpu_of(device)?).map(Self)
    }

    /// Makes this the thread's current stream until the guard drops.
    pub fn enter(&self) -> Result<StreamGuard> {
        let previous = Self(Stream::current(self.0.gpu)?);
        self.0.make_current()?;
        Ok(StreamGuard { previous, _this_thread: PhantomData })
    }

    /// Makes later work on this stream run after the work that `other` has now. Does not block.
    pub fn wait_for(&self, other: &Self) -> Result<()> {
        if self.0.gpu.index != other.0.gpu.index {
            return Err(Error::argument("other", "a stream on the same GPU", format!("{other:?}")));
        }
        self.0.wait_for(other.0)
    }

    /// Blocks until the stream is idle.
    pub fn synchronize(&self) -> Result<()> {
        self.0.synchronize()
    }

    /// The `cudaStream_t`, for kernels and events of your own.
    pub fn as_raw(&self) -> *mut c_void {
        self.0.handle
    }
}

impl fmt::Debug for CudaStream {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "CudaStream(cuda:{}, {:p})", self.0.gpu.index, self.0.handle)
    }
}

/// Restores the thread's earlier stream when it drops.
#[derive(Debug)]
#[must_use]
pub struct StreamGuard {
    previous: CudaStream,
    _this_thread: PhantomData<*const ()>,
}

impl Drop for StreamGuard {
    fn drop(&mut self) {
        // It only sets a thread-local to a stream that was there before.
        let _ = self.previous.0.make_current();
    }
}
