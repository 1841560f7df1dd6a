//! Each two slots of a row. The work is shared out by output, so no row is too long or too short.

use std::mem::MaybeUninit;
use std::ops::Range;

use tch::{Device, Tensor};

use super::sift::integers;
use crate::base::{Error, FaultKind, Report, Result};
use crate::cpu::capability::vectorised;
use crate::cpu::memory::{self, fault_in};
use crate::cpu::parallel::{for_each, ranges, running_sums, split, tabulate};
use crate::layout::{TripletOutputs, new_status};
use crate::request::{SortedRows, host_rows};

/// Lines are written this many at a time. What runs over is overwritten by the next line.
const BLOCK: usize = 8;

pub(crate) fn triplets(job: &SortedRows) -> Result<(TripletOutputs, Report)> {
    let (atoms, slots) = (job.atoms, job.list.slots);
    // SAFETY: checking made both contiguous int64 of these lengths.
    let (list, offsets) = unsafe {
        (host_rows::<Report>(&job.list.status, 1)[0], host_rows::<i64>(&job.offsets, atoms + 1))
    };
    // Rows that overlap could have more triplets than can be counted.
    if !offsets.is_sorted() {
        return Err(Error::argument("offsets", "those of a sorted list", "ones that decrease"));
    }
    let pairs = list.sound_slots(slots);
    let bounded = |atom: usize| offsets[atom].clamp(0, pairs as i64) as usize;
    let row = |atom: usize| bounded(atom)..bounded(atom + 1);
    let starts = running_sums(&tabulate(atoms, |atom| triangle(row(atom).len()))?)?;
    let report = list.derived(starts[atoms], job.capacity, FaultKind::TooManyTriplets);
    let size = job.capacity.unwrap_or(starts[atoms]);
    let count = if report.fault == 0 { starts[atoms] } else { 0 };

    memory::require(size.saturating_mul(2 * size_of::<i64>()))?;
    let mut outputs = TripletOutputs::allocate(size, new_status(Device::Cpu)?)?;
    outputs.status.f_copy_(&Tensor::f_from_slice(&report.words())?)?;
    // SAFETY: `allocate` has just made it, as int64 on the CPU.
    let both = unsafe { integers(&mut outputs.slots) };
    let start = both.as_ptr().addr();
    fault_in(std::slice::from_ref(&(start..start + size_of_val(both))))?;
    let (lower, upper) = both.split_at_mut(size);
    let lengths = || ranges(size).map(|task| task.len());
    // The list's own padding is harmless, if it has any.
    let spare = if pairs < slots { pairs } else { 0 };
    let parts = split(lower, lengths()).zip(split(upper, lengths()));
    for_each(ranges(size).zip(parts), |(task, (lower, upper))| {
        let filled = count.clamp(task.start, task.end) - task.start;
        let mut lines = Lines { lower: &mut lower[..filled], upper: &mut upper[..filled], at: 0 };
        let mut atom = starts.partition_point(|&start| start <= task.start) - 1;
        vectorised(
            #[inline(always)]
            || {
                while lines.at < filled {
                    lines.add_row(row(atom), task.start + lines.at - starts[atom]);
                    atom += 1;
                }
            },
        );
        let padding =
            (spare..slots).cycle().skip((task.start + filled) % (slots - spare)).map(|a| a as i64);
        lower[filled..].iter_mut().zip(padding).for_each(|(out, slot)| _ = out.write(slot));
        upper[filled..].copy_from_slice(&lower[filled..]);
        Ok(())
    })?;
    Ok((outputs, report))
}

/// The ways to choose two.
fn triangle(length: usize) -> usize {
    length * length.saturating_sub(1) / 2
}

/// A task's part of both rows of the output. A line is the triplets that share their lower slot.
struct Lines<'a> {
    lower: &'a mut [MaybeUninit<i64>],
    upper: &'a mut [MaybeUninit<i64>],
    at: usize,
}

impl Lines<'_> {
    /// Leaves out the first `skipped`, and stops when the part is full.
    #[inline(always)]
    fn add_row(&mut self, row: Range<usize>, mut skipped: usize) {
        for a in row.clone() {
            let (line, room) = (row.end - a - 1, self.lower.len() - self.at);
            let passed = skipped.min(line);
            let (length, b) = ((line - passed).min(room), a + 1 + passed);
            let blocks = length.next_multiple_of(BLOCK).min(room);
            let (lower, lower_rest) = self.lower[self.at..][..blocks].as_chunks_mut::<BLOCK>();
            let (upper, upper_rest) = self.upper[self.at..][..blocks].as_chunks_mut::<BLOCK>();
            let slot = |slot: usize| MaybeUninit::new(slot as i64);
            for (block, (lower, upper)) in lower.iter_mut().zip(upper.iter_mut()).enumerate() {
                *lower = [slot(a); BLOCK];
                *upper = std::array::from_fn(|k| slot(b + block * BLOCK + k));
            }
            if length >= room / BLOCK * BLOCK {
                lower_rest.fill(slot(a));
                upper_rest.iter_mut().zip(b + upper.len() * BLOCK..).for_each(|(out, b)| {
                    *out = slot(b);
                });
                if length == room {
                    self.at += length;
                    return;
                }
            }
            (self.at, skipped) = (self.at + length, skipped - passed);
        }
    }
}
