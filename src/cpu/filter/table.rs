//! What the filter's kernels gather into, and where they left off.

use super::simd::WIDEST;
use crate::base::Result;
use crate::cpu::memory::filled;

#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
struct Line([u32; WIDEST]);

/// Six aligned columns: the bits of x, y and z, then the rank, the place and the run.
#[derive(Default)]
pub(super) struct Table {
    lines: Vec<Line>,
    /// In each column.
    lanes: usize,
}

impl Table {
    /// Loses the contents.
    pub fn make_room(&mut self, lanes: usize) -> Result<()> {
        if self.lanes < lanes {
            // An odd number of lines keeps the columns in different sets of the cache.
            let lines = lanes.max(2 * self.lanes).div_ceil(WIDEST) | 1;
            *self = Self { lines: filled(Line::default(), 6 * lines)?, lanes: lines * WIDEST };
        }
        Ok(())
    }

    #[inline(always)]
    pub fn columns(&self) -> [&[u32]; 6] {
        let (start, lanes) = (self.lines.as_ptr().cast::<u32>(), self.lanes);
        // SAFETY: a line is words with no padding, and there are six columns' worth of them.
        let column =
            |at: usize| unsafe { std::slice::from_raw_parts(start.add(at * lanes), lanes) };
        [column(0), column(1), column(2), column(3), column(4), column(5)]
    }

    #[inline(always)]
    pub fn columns_mut(&mut self) -> [&mut [u32]; 6] {
        let (start, lanes) = (self.lines.as_mut_ptr().cast::<u32>(), self.lanes);
        // SAFETY: as for `columns`; each is taken once, and `self` stays borrowed.
        let column =
            |at: usize| unsafe { std::slice::from_raw_parts_mut(start.add(at * lanes), lanes) };
        [column(0), column(1), column(2), column(3), column(4), column(5)]
    }
}

/// How far gathering has come through a shell.
#[derive(Default)]
pub(in crate::cpu) struct Cursor {
    pub(super) run: usize,
    pub(super) taken: usize,
}
