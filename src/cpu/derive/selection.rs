//! The options that depend on distances, which each call applies to a skin's candidates.

use std::ops::Range;

use tch::Tensor;

use crate::geometry::Real;
use crate::request::{Request, host_rows};

/// A request's tensors. One that is not given is empty.
#[derive(Clone, Copy)]
pub(super) struct PerAtom<'a> {
    /// Also empty when one cell serves all.
    batch: &'a [i64],
    active: &'a [u8],
    types: &'a [i64],
    type_cutoffs: &'a [f64],
    radii: &'a [f64],
    type_count: usize,
    min_cutoff: f64,
}

impl<'a> PerAtom<'a> {
    /// For a request on the CPU.
    pub fn of(request: &'a Request) -> Self {
        /// # Safety
        /// The tensor is contiguous, on the CPU, and holds values of `V`.
        unsafe fn all<V>(tensor: &Option<Tensor>) -> &[V] {
            // SAFETY: the caller's promise.
            tensor.as_ref().map_or(&[], |tensor| unsafe { host_rows(tensor, tensor.numel()) })
        }
        let inputs = &request.inputs;
        // SAFETY: a request's tensors are contiguous, and of their declared types.
        unsafe {
            Self {
                batch: if request.systems().is_some() { all(&inputs.batch) } else { &[] },
                active: all(&inputs.active),
                types: all(&inputs.types),
                type_cutoffs: all(&inputs.type_cutoffs),
                radii: all(&inputs.radii),
                type_count: request.type_count,
                min_cutoff: request.options.min_cutoff,
            }
        }
    }

    /// For a batch that a search has accepted.
    #[inline(always)]
    pub fn system(&self, atom: usize) -> usize {
        self.batch.get(atom).map_or(0, |&system| system as usize)
    }

    #[inline(always)]
    pub fn is_active(&self, atom: usize) -> bool {
        self.active.get(atom) != Some(&0)
    }

    /// Whether a search would find no fault in the types, their table and the radii.
    pub fn is_sound(&self, request: &Request) -> bool {
        let (table, count) = (self.type_cutoffs, self.type_count);
        let is_sound_entry = |(entry, cutoff): (usize, &f64)| {
            (0.0..=request.max_type_cutoff).contains(cutoff)
                && (request.options.full || *cutoff == table[entry % count * count + entry / count])
        };
        let is_sound_type =
            |(atom, &kind): (usize, &i64)| (kind as usize) < count || !self.is_active(atom);
        let is_sound_radius = |(atom, radius): (usize, &f64)| {
            (0.0..f64::INFINITY).contains(radius) || !self.is_active(atom)
        };
        table.iter().enumerate().all(is_sound_entry)
            && self.types.iter().enumerate().all(is_sound_type)
            && self.radii.iter().enumerate().all(is_sound_radius)
    }

    /// Whether a pair within the cutoff may still be refused.
    pub fn selects(&self) -> bool {
        self.min_cutoff > 0.0 || !self.types.is_empty() || !self.radii.is_empty()
    }

    /// The distances at which it refuses no pair.
    pub fn spared(&self) -> Range<f64> {
        let least = |values: &[f64]| values.iter().copied().fold(f64::INFINITY, f64::min);
        self.min_cutoff..least(self.type_cutoffs).min(2.0 * least(self.radii))
    }

    /// For two active atoms, once the tensors are known to be sound. Has no branch that is hard to
    /// predict.
    #[inline(always)]
    pub fn admits<T: Real>(&self, i: usize, j: usize, distance: T) -> bool {
        let entry = || self.types[i] as usize * self.type_count + self.types[j] as usize;
        (distance >= T::of(self.min_cutoff))
            & (self.types.is_empty() || distance < T::of(self.type_cutoffs[entry()]))
            & (self.radii.is_empty() || distance < T::of(self.radii[i] + self.radii[j]))
    }
}
