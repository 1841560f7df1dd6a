//! Where rows lie in the outputs, and how one is written.

use std::ops::Range;

use super::images::{Image, Images};
use crate::base::Result;
use crate::cpu::binning::Atom;
use crate::cpu::columns::{Columns, Index};
use crate::geometry::{Real, Shift, Vec3};

/// Held pairs are written this many at a time.
const STRETCH: usize = 128;

/// The far end of a pair. A sorted row is in this order.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::cpu) struct Neighbor {
    pub atom: u32,
    pub shift: Shift,
}

/// Where each row lies in the outputs. No two overlap.
#[derive(Clone, Copy)]
pub(in crate::cpu) struct Rows<'a> {
    /// The running sums of the rows' lengths.
    pub starts: &'a [usize],
    /// Set for a matrix, whose rows start evenly.
    pub width: Option<usize>,
}

impl Rows<'_> {
    #[inline(always)]
    pub fn slots(self, row: usize) -> Range<usize> {
        let (start, end) = (self.starts[row], self.starts[row + 1]);
        self.width.map_or(start..end, |width| row * width..row * width + width.min(end - start))
    }
}

/// What whole rows are written into. `write` must be `#[inline(always)]`, to be vectorised.
pub(in crate::cpu) trait Destination<T>: Sync {
    /// Writes the centre's pairs with the chosen images, as far as there are slots. The row from
    /// slot `next` on will be written soon.
    ///
    /// # Safety
    /// No other thread has any of `slots`.
    unsafe fn write(
        &self,
        slots: Range<usize>,
        centre: &Atom<T>,
        images: (&[Image], &[u32]),
        next: Option<usize>,
    );
}

impl<T: Real, I: Index> Destination<T> for Columns<'_, T, I> {
    #[inline(always)]
    unsafe fn write(
        &self,
        slots: Range<usize>,
        centre: &Atom<T>,
        images: (&[Image], &[u32]),
        next: Option<usize>,
    ) {
        // SAFETY: the caller's promise. There are no more slots than images, so all get a delta.
        unsafe {
            let mut part = self.part(slots.start..slots.end.min(slots.start + images.1.len()));
            part.write::<false>(centre, images);
            part.measure(|slot| next.into_iter().for_each(|next| self.prefetch(next + slot)));
        }
    }
}

/// Writes a row that is held in memory. `positions` are the points', by atom.
///
/// # Safety
/// No other thread has any of `slots`.
#[inline(always)]
pub(in crate::cpu) unsafe fn write_held<T: Real>(
    destination: &impl Destination<T>,
    slots: Range<usize>,
    centre: &Atom<T>,
    row: &[Neighbor],
    (positions, cell): (&[Vec3<T>], &[Vec3; 3]),
    images: &mut Images,
) -> Result<()> {
    for (start, stretch) in slots.clone().step_by(STRETCH).zip(row.chunks(STRETCH)) {
        let image = |&Neighbor { atom, shift }: &Neighbor| {
            Image::new(atom, positions[atom as usize], shift.unpack(), cell)
        };
        let images = images.listed(stretch.iter().map(image))?;
        // SAFETY: the caller's promise.
        unsafe { destination.write(start..slots.end, centre, images, None) };
    }
    Ok(())
}
