//! What a skin's kernels tell the host, without anyone waiting.

use std::sync::atomic::Ordering::Relaxed;

use crate::base::Result;
use crate::cuda::gpu::Gpu;
use crate::cuda::pinned::pool;
use crate::cuda::pool::Block;
use crate::ffi::derive::SkinNotes;

/// Whoever queues a kernel that writes these keeps them until it has ended.
pub(super) struct Notes {
    gpu: &'static Gpu,
    block: Block,
}

// SAFETY: the block holds only atomics.
unsafe impl Send for Notes {}
// SAFETY: as for `Send`.
unsafe impl Sync for Notes {}

impl Notes {
    pub fn new(gpu: &'static Gpu) -> Result<Self> {
        let _entered = gpu.enter()?;
        let block = pool(gpu).take_block(size_of::<SkinNotes>())?;
        // SAFETY: the block is ours alone, and at least that long.
        unsafe { block.start.write_bytes(0, size_of::<SkinNotes>()) };
        Ok(Self { gpu, block })
    }

    pub fn address(&self) -> *mut SkinNotes {
        self.block.start.cast().as_ptr()
    }

    fn read(&self) -> &SkinNotes {
        // SAFETY: the block is aligned and initialised, and the GPU writes whole words only.
        unsafe { &*self.address() }
    }

    pub fn rebuilds(&self) -> usize {
        self.read().rebuilds.load(Relaxed) as usize
    }

    /// The candidates that the latest wider search found; more than any limit if it gave up.
    pub fn required(&self) -> usize {
        self.read().required.load(Relaxed) as usize
    }
}

impl Drop for Notes {
    fn drop(&mut self) {
        pool(self.gpu).give_back_blocks([self.block].into_iter());
    }
}
