//! Turns a centre's neighbours into slots. The numbers are those of `pair_delta`, bit for bit.
//!
//! An unshifted pair takes the same steps as the others. It adds a zero, and a difference of two
//! float32 that is rounded to float64 first still rounds to the same float32. A zero component is
//! positive, as on the GPU. Each loop is short, so that the processor overlaps many rounds of it.

use std::mem::MaybeUninit;

use super::images::Image;
use crate::cpu::binning::Atom;
use crate::cpu::columns::{Index, Part};
use crate::geometry::{Real, Vec3};

impl<T: Real, I: Index> Part<'_, T, I> {
    /// Writes all but the distances of the centre's pairs with the chosen images, as far as there
    /// are slots. With `HALF`, the lower atom comes first.
    #[inline(always)]
    pub(super) fn write<const HALF: bool>(
        &mut self,
        centre: &Atom<T>,
        (images, chosen): (&[Image], &[u32]),
    ) {
        let (count, origin) = (chosen.len().min(self.len()), centre.position.map(T::into));
        let (firsts, seconds) = (&mut self.firsts[..count], &mut self.seconds[..count]);
        let (deltas, chosen, own) = (&mut self.deltas[..count], &chosen[..count], centre.index);
        let shifts = self.shifts.get_mut(..count).unwrap_or_default();
        for slot in 0..count {
            let image = &images[chosen[slot] as usize];
            let (mut delta, mut sign) = ((image.position - origin) + image.offset, 1);
            if HALF {
                sign = (image.atom as i32 - own as i32) >> 31 | 1;
                delta = delta * f64::from(sign);
                firsts[slot].write(I::from(own.min(image.atom) as i32));
            }
            seconds[slot]
                .write(I::from(if HALF { own.max(image.atom) } else { image.atom } as i32));
            let (delta, may_lose_sign) =
                (delta.map(T::of), HALF || size_of::<T>() < size_of::<f64>());
            deltas[slot].write(if may_lose_sign { delta + Vec3::default() } else { delta });
            if !shifts.is_empty() {
                shifts[slot].write(if HALF { image.shift * sign } else { image.shift });
            }
        }
        if !HALF {
            firsts.fill(MaybeUninit::new(I::from(own as i32)));
        }
    }

    /// Writes the distances. Roots leave the memory idle, so it calls `meanwhile` with every
    /// fourth slot.
    ///
    /// # Safety
    /// Every delta has been written.
    #[inline(always)]
    pub(super) unsafe fn measure(&mut self, meanwhile: impl Fn(usize)) {
        let (count, distances, deltas) = (self.len(), &mut *self.distances, &*self.deltas);
        let length = |delta: &MaybeUninit<Vec3<T>>| {
            // SAFETY: the caller's promise.
            let delta = unsafe { delta.assume_init() };
            MaybeUninit::new(delta.dot(delta).sqrt())
        };
        if count < 4 {
            return distances.iter_mut().zip(deltas).for_each(|(out, delta)| *out = length(delta));
        }
        // Roots come four at a time, and the last four overlap those before them.
        for block in 0..count.div_ceil(4) {
            let slot = (4 * block).min(count - 4);
            let deltas = &deltas[slot..slot + 4];
            let lengths =
                [length(&deltas[0]), length(&deltas[1]), length(&deltas[2]), length(&deltas[3])];
            distances[slot..slot + 4].copy_from_slice(&lengths);
            meanwhile(4 * block);
        }
    }

    /// Fills every slot with the mirror image of the same slot of `pairs`.
    ///
    /// # Safety
    /// Every slot of `pairs` has been written.
    #[inline(always)]
    pub(super) unsafe fn mirror(&mut self, pairs: &Self) {
        let count = self.len();
        self.firsts.copy_from_slice(&pairs.seconds[..count]);
        self.seconds.copy_from_slice(&pairs.firsts[..count]);
        self.distances.copy_from_slice(&pairs.distances[..count]);
        // SAFETY: the caller's promise.
        unsafe {
            negate(pairs.deltas, self.deltas);
            negate(pairs.shifts, self.shifts);
        }
    }
}

/// Subtracts from zero, which keeps a zero positive.
///
/// # Safety
/// `rows` have been written.
#[inline(always)]
unsafe fn negate<V>(rows: &[MaybeUninit<Vec3<V>>], out: &mut [MaybeUninit<Vec3<V>>])
where
    V: Copy + Default + std::ops::Sub<Output = V>,
{
    // SAFETY: the caller's promise, and a row is three values with no padding.
    let (values, out): (&[V], &mut [MaybeUninit<V>]) = unsafe {
        (
            std::slice::from_raw_parts(rows.as_ptr().cast(), 3 * rows.len()),
            std::slice::from_raw_parts_mut(out.as_mut_ptr().cast(), 3 * out.len()),
        )
    };
    out.iter_mut().zip(values).for_each(|(out, &value)| _ = out.write(V::default() - value));
}
