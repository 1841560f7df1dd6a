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

/// The triplets of a row's last so many slots come from a table.
const TAIL: usize = 64;

/// How far before a row's end the lower and the upper slot of each are. A shorter row has the last.
static FROM_END: [[u8; triangle(TAIL)]; 2] = {
    let (mut table, mut lower, mut upper) = ([[0; triangle(TAIL)]; 2], TAIL as u8, TAIL as u8 - 1);
    let mut at = 0;
    while at < triangle(TAIL) {
        (table[0][at], table[1][at], at) = (lower, upper, at + 1);
        (lower, upper) = if upper > 1 { (lower, upper - 1) } else { (lower - 1, lower - 2) };
    }
    table
};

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
const fn triangle(length: usize) -> usize {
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
        let slot = |slot: usize| MaybeUninit::new(slot as i64);
        let tail = row.len().min(TAIL);
        for a in row.start..row.end - tail {
            let (passed, run) = self.take(row.end - a - 1, &mut skipped);
            self.lower[run.clone()].fill(slot(a));
            self.upper[run].iter_mut().zip(a + 1 + passed..).for_each(|(out, b)| *out = slot(b));
        }
        let (passed, run) = self.take(triangle(tail), &mut skipped);
        for (part, table) in [&mut *self.lower, &mut *self.upper].into_iter().zip(&FROM_END) {
            let from_end = &table[table.len() - triangle(tail) + passed..];
            for (out, &back) in part[run.clone()].iter_mut().zip(from_end) {
                *out = slot(row.end - usize::from(back));
            }
        }
    }

    /// How many of the next `length` triplets are skipped, and where those of the rest go that fit.
    #[inline(always)]
    fn take(&mut self, length: usize, skipped: &mut usize) -> (usize, Range<usize>) {
        let passed = length.min(*skipped);
        let run = self.at..self.lower.len().min(self.at + length - passed);
        (self.at, *skipped) = (run.end, *skipped - passed);
        (passed, run)
    }
}
