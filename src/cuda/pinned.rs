//! The pinned flag that a call reports through, and the host values that it uploads.

use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, MutexGuard, PoisonError};

use tch::{Device, Kind, Tensor};

use super::gpu::Gpu;
use super::pool::{Block, Pool};
use super::stream::Queue;
use crate::base::{Error, Report, Result};
use crate::ffi::driver::{self, Handle};
use crate::ffi::kernels::Flag;

pub(super) fn pool(gpu: &Gpu) -> MutexGuard<'_, Pool> {
    gpu.pool.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A flag that the GPU writes, and the event recorded behind it.
///
/// Its owner calls [`recycle`](Self::recycle) once the GPU is done with it. Merely dropping it, as
/// after a failed launch, leaks a few bytes rather than let a late kernel write another call's flag.
pub(crate) struct PinnedFlag {
    pub gpu: &'static Gpu,
    flag: Block,
    uploads: Vec<Block>,
    event: Handle,
    /// Memory of ours that the call, or its graph, needs for as long as it needs the flag.
    kept: Option<ManuallyDrop<Arc<dyn Send + Sync>>>,
}

// SAFETY: the flag is all atomics, uploads and `kept` are only dropped, and events are thread-safe.
unsafe impl Send for PinnedFlag {}
// SAFETY: as for `Send`.
unsafe impl Sync for PinnedFlag {}

impl PinnedFlag {
    pub(super) fn new(gpu: &'static Gpu) -> Result<Self> {
        let _entered = gpu.enter()?;
        let mut pool = pool(gpu);
        let (flag, event) = (pool.take_block(size_of::<Flag>())?, pool.take_event()?);
        // SAFETY: the block is ours alone, and at least that long.
        unsafe { flag.start.write_bytes(0, size_of::<Flag>()) };
        Ok(Self { gpu, flag, uploads: Vec::new(), event, kept: None })
    }

    pub(super) fn address(&self) -> *mut Flag {
        self.flag.start.cast().as_ptr()
    }

    fn flag(&self) -> &Flag {
        // SAFETY: the block is aligned and initialised, and the GPU writes whole words only.
        unsafe { self.flag.start.cast().as_ref() }
    }

    /// Copies a contiguous host tensor to the GPU without waiting. A graph repeats the copy from these same bytes.
    pub(super) fn upload(&mut self, values: &Tensor, queue: &Queue) -> Result<Tensor> {
        let bytes = values.numel() * values.kind().elt_size_in_bytes();
        let device = Device::Cuda(self.gpu.index as usize);
        let tensor = Tensor::f_empty([bytes as i64], (Kind::Uint8, device))?;
        if bytes > 0 {
            let _entered = self.gpu.enter()?;
            let block = pool(self.gpu).take_block(bytes)?;
            self.uploads.push(block);
            // SAFETY: the block and the tensor each hold `bytes`. The block is not reused before
            // the flag, which is written later on the same stream.
            unsafe {
                let staged = block.start.as_ptr();
                staged.copy_from_nonoverlapping(values.data_ptr().cast(), bytes);
                let target = tensor.data_ptr() as u64;
                driver::cuMemcpyHtoDAsync_v2(target, staged.cast(), bytes, queue.stream.handle)?;
            }
        }
        Ok(tensor)
    }

    /// Under capture the record is external: every replay repeats it, and the host can wait on it.
    pub(super) fn record(&self, queue: &Queue) -> Result<()> {
        let _entered = self.gpu.enter()?;
        // SAFETY: the event and the stream live, in this GPU's context.
        unsafe {
            driver::cuEventRecordWithFlags(
                self.event,
                queue.stream.handle,
                queue.capture.is_some().into(),
            )
        }
    }

    pub(super) fn keep(&mut self, memory: Arc<dyn Send + Sync>) {
        self.kept = Some(ManuallyDrop::new(memory));
    }

    /// Takes over the memory of a flag whose work is queued ahead of this one's, with no event.
    pub(super) fn adopt(&mut self, other: Self) {
        self.uploads.extend(other.uploads.into_iter().chain([other.flag]));
        pool(self.gpu).give_back(other.event, std::iter::empty());
    }

    pub fn holds_memory(&self) -> bool {
        !self.uploads.is_empty() || self.kept.is_some()
    }

    pub fn wait(&self) -> Result<()> {
        let _entered = self.gpu.enter()?;
        // SAFETY: events are never destroyed.
        unsafe { driver::cuEventSynchronize(self.event) }
    }

    pub fn is_done(&self) -> Result<bool> {
        let _entered = self.gpu.enter()?;
        // SAFETY: events are never destroyed.
        match unsafe { driver::cuEventQuery(self.event) } {
            Err(Error::Cuda { code: driver::NOT_READY, .. }) => Ok(false),
            other => other.map(|()| true),
        }
    }

    /// What the flag says now, with no call to CUDA: its first failure, or else the latest run.
    /// `None` until a run has ended.
    pub fn read(&self) -> Option<Report> {
        let flag = self.flag();
        let latest = Some(flag.latest.load(Acquire)).filter(|&latest| latest != 0)?;
        let fault = flag.fault.load(Acquire);
        let required = if fault == 0 { latest - 1 } else { flag.required.load(Acquire) };
        Some(Report { fault, required, capacity: flag.capacity.load(Acquire), count: 0 })
    }

    /// Forgets a failure. No replay may be queued.
    pub fn clear_failure(&self) {
        self.flag().required.store(0, Release);
        self.flag().fault.store(0, Release);
    }

    /// # Safety
    /// No queued work and no living graph uses this flag.
    pub unsafe fn recycle(self) {
        drop(self.kept.map(ManuallyDrop::into_inner));
        pool(self.gpu).give_back(self.event, self.uploads.into_iter().chain([self.flag]));
    }
}
