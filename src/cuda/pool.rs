//! One GPU's free pinned memory and events.

use std::ptr::{NonNull, null_mut};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::base::Result;
use crate::ffi::driver::{self, Handle};

/// Pinning costs most of a millisecond whatever the size, so it is done a slab at a time.
const SLAB_BYTES: usize = 64 << 10;
const SMALLEST_BLOCK: usize = 64;

static PINNED_BYTES: AtomicUsize = AtomicUsize::new(0);

/// All that has been pinned, over all GPUs. It is reused, and never freed.
pub(crate) fn pinned_bytes() -> usize {
    PINNED_BYTES.load(Relaxed)
}

/// `2^class` bytes, at the same address on the host and on the GPU.
#[derive(Clone, Copy)]
pub(super) struct Block {
    pub start: NonNull<u8>,
    class: usize,
}

#[derive(Default)]
pub(super) struct Pool {
    /// Free blocks, by class.
    blocks: Vec<Vec<Block>>,
    events: Vec<Handle>,
}

impl Pool {
    pub fn take_block(&mut self, bytes: usize) -> Result<Block> {
        let bytes = bytes.max(SMALLEST_BLOCK).next_power_of_two();
        let class = bytes.trailing_zeros() as usize;
        if self.blocks.len() <= class {
            self.blocks.resize(class + 1, Vec::new());
        }
        if let Some(block) = self.blocks[class].pop() {
            return Ok(block);
        }
        const DEVICE_MAP: u32 = 2;
        let (slab_bytes, mut slab) = (bytes.max(SLAB_BYTES), null_mut());
        // SAFETY: nothing reads a block before its user has written it.
        unsafe { driver::cuMemHostAlloc(&mut slab, slab_bytes, DEVICE_MAP) }?;
        let slab =
            NonNull::new(slab.cast::<u8>()).ok_or_else(|| driver::error(driver::OUT_OF_MEMORY))?;
        PINNED_BYTES.fetch_add(slab_bytes, Relaxed);
        // SAFETY: every offset is within the slab.
        let block_at = |offset| Block { start: unsafe { slab.add(offset) }, class };
        self.blocks[class].extend((bytes..slab_bytes).step_by(bytes).map(block_at));
        Ok(block_at(0))
    }

    pub fn take_event(&mut self) -> Result<Handle> {
        const DISABLE_TIMING: u32 = 2;
        let mut event = self.events.pop().unwrap_or_default();
        if event.is_null() {
            // SAFETY: it only writes the handle.
            unsafe { driver::cuEventCreate(&mut event, DISABLE_TIMING) }?;
        }
        Ok(event)
    }

    pub fn give_back(&mut self, event: Handle, blocks: impl Iterator<Item = Block>) {
        self.events.push(event);
        self.give_back_blocks(blocks);
    }

    pub fn give_back_blocks(&mut self, blocks: impl Iterator<Item = Block>) {
        blocks.for_each(|block| self.blocks[block.class].push(block));
    }
}
