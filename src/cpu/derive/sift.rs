//! Keeps some slots of a longer list, in their order: one pass marks them, and one writes them.

use std::mem::MaybeUninit;
use std::ops::Range;

use tch::Tensor;

use super::marks::{Marks, STRETCH};
use crate::base::{Report, Result};
use crate::cpu::capability::{vectorised, widely_vectorised};
use crate::cpu::columns::{Columns, Index, Part};
use crate::cpu::memory::collected;
use crate::cpu::parallel::{for_each, map, ranges, running_sums, split};
use crate::geometry::Real;
use crate::layout::Outputs;

/// Both methods must be `#[inline(always)]`, to be vectorised.
pub(super) trait Source<T, I>: Sync {
    /// Says of each of these slots whether it is kept.
    fn mark(&self, slots: Range<usize>, keeps: &mut [bool]);

    /// Fills `part` with the `kept` slots, which are counted from `first`.
    fn write(&self, first: usize, kept: &[u16], part: Part<T, I>);
}

pub(super) struct Sieve {
    slots: usize,
    marks: Vec<Marks>,
    /// The kept slots before each stretch.
    starts: Vec<usize>,
}

impl Sieve {
    pub fn new<T, I>(source: &impl Source<T, I>, slots: usize) -> Result<Self> {
        let marks = map((0..slots).step_by(STRETCH), |first| {
            let (mut keeps, slots) = ([false; STRETCH], first..slots.min(first + STRETCH));
            widely_vectorised(
                #[inline(always)]
                || {
                    source.mark(slots.clone(), &mut keeps[..slots.len()]);
                    Marks::new(&keeps)
                },
            )
        })?;
        let counts = collected(marks.iter().map(|marks| marks.count(STRETCH)))?;
        Ok(Self { slots, starts: running_sums(&counts)?, marks })
    }

    pub fn kept(&self) -> usize {
        self.starts[self.marks.len()]
    }

    #[inline(always)]
    fn kept_before(&self, slot: usize) -> usize {
        if slot >= self.slots {
            return self.kept();
        }
        self.starts[slot / STRETCH] + self.marks[slot / STRETCH].count(slot % STRETCH)
    }

    /// Writes every output: the kept slots and padding, or after a failure NaN. `offsets` are the
    /// longer list's.
    ///
    /// # Safety
    /// `outputs` are freshly allocated on the CPU, with floats of `T` and indices of `I`. Unless
    /// `report` has a fault, they have room for the kept slots.
    pub unsafe fn fill<T: Real, I: Index>(
        &self,
        source: &impl Source<T, I>,
        offsets: &[i64],
        report: Report,
        outputs: &mut Outputs,
    ) -> Result<()> {
        let (failed, slots, ends, cutoff) =
            (report.fault != 0, outputs.slots, outputs.ends, outputs.cutoff);
        outputs.status.f_copy_(&Tensor::f_from_slice(&report.words())?)?;
        if let Some(rows) = &mut outputs.offsets {
            // After a failure the first row takes every slot, so that reading by rows meets the NaN.
            let offset = |row: usize| match failed {
                true => slots * row.min(1),
                false => vectorised(
                    #[inline(always)]
                    || self.kept_before(offsets[row] as usize),
                ),
            };
            // SAFETY: the caller's promise.
            unsafe { fill_with(rows, |row| offset(row) as i64) }?;
        }
        // SAFETY: the caller's promise.
        let mut columns = unsafe { Columns::<T, I>::of(outputs) }?;
        if failed {
            return columns.pad_from(0, ends, [f64::NAN; 3]);
        }
        for_each(0..self.marks.len(), |stretch| {
            // SAFETY: the stretches' slots do not overlap.
            let part = unsafe { columns.part(self.starts[stretch]..self.starts[stretch + 1]) };
            widely_vectorised(
                #[inline(always)]
                || source.write(stretch * STRETCH, self.marks[stretch].places(&mut [0; _]), part),
            );
            Ok(())
        })?;
        columns.pad_from(self.kept(), ends, [cutoff, 0.0, 0.0])
    }

    /// Writes where each slot came from, if any were `kept`, and `beyond` for the rest.
    ///
    /// # Safety
    /// `origins` is freshly allocated int64 on the CPU.
    pub unsafe fn trace(&self, origins: &mut Tensor, kept: bool, beyond: usize) -> Result<()> {
        let _ = origins.f_fill_(beyond as i64)?;
        if !kept {
            return Ok(());
        }
        let lengths = self.starts.windows(2).map(|ends| ends[1] - ends[0]);
        // SAFETY: the caller's promise.
        for_each(split(unsafe { integers(origins) }, lengths).enumerate(), |(stretch, part)| {
            for (origin, &at) in part.iter_mut().zip(self.marks[stretch].places(&mut [0; _])) {
                origin.write((stretch * STRETCH + usize::from(at)) as i64);
            }
            Ok(())
        })
    }
}

/// # Safety
/// `tensor` is freshly allocated int64 on the CPU.
pub(super) unsafe fn integers(tensor: &mut Tensor) -> &mut [MaybeUninit<i64>] {
    match tensor.numel() {
        0 => &mut [],
        // SAFETY: the caller's promise.
        length => unsafe { std::slice::from_raw_parts_mut(tensor.data_ptr().cast(), length) },
    }
}

/// # Safety
/// As for [`integers`].
unsafe fn fill_with(tensor: &mut Tensor, value: impl Fn(usize) -> i64 + Sync) -> Result<()> {
    // SAFETY: the caller's promise.
    let values = unsafe { integers(tensor) };
    let tasks = ranges(values.len());
    for_each(tasks.clone().zip(split(values, tasks.map(|task| task.len()))), |(task, part)| {
        task.zip(part).for_each(|(at, out)| _ = out.write(value(at)));
        Ok(())
    })
}
