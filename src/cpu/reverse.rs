//! The slot of each pair's mirror image, in a full list that is in `(i, j, S)` order.
//!
//! No shifts are needed: the images of `(j, i)` come in the opposite order to those of `(i, j)`.
//! As `i` rises, the mirrors move forward through each row `j`, so a task searches a row only when
//! it first meets it. Every guess is checked, so any pairs at all give slots in range.

use std::mem::MaybeUninit;
use std::ops::Range;

use tch::{Device, Kind, Tensor};

use super::columns::Index;
use super::memory::{collected, fault_in, prefetch};
use super::parallel::{for_each, map, ranges, split, tabulate_ranges};
use crate::base::{Report, Result};
use crate::request::{FoundPairs, host_rows};

/// The fewest slots that are worth a task.
const LEAST_SHARE: usize = 1 << 13;
/// How many slots ahead a mirror's memory is asked for.
const LOOK_AHEAD: usize = 8;

/// A slot with no mirror is its own, as are padding and a failed list.
pub(crate) fn reverse_slots(found: &FoundPairs) -> Result<Tensor> {
    let &FoundPairs { ref pairs, ref status, slots, .. } = found;
    let reverse = Tensor::f_empty([slots as i64], (Kind::Int64, Device::Cpu))?;
    if slots == 0 {
        return Ok(reverse);
    }
    let start = reverse.data_ptr();
    fault_in(std::slice::from_ref(&(start.addr()..start.addr() + slots * size_of::<i64>())))?;
    // SAFETY: `found` was checked, and is on the CPU. `reverse` is fresh, with `slots` int64.
    unsafe {
        let report = host_rows::<Report>(status, 1)[0];
        let count = if report.fault == 0 { report.count.clamp(0, slots as i64) } else { 0 };
        let out = std::slice::from_raw_parts_mut(start.cast(), slots);
        match pairs.kind() {
            Kind::Int64 => fill::<i64>(host_rows(pairs, 2 * slots), count as usize, out),
            _ => fill::<i32>(host_rows(pairs, 2 * slots), count as usize, out),
        }?;
    }
    Ok(reverse)
}

fn fill<I: Index>(pairs: &[I], count: usize, out: &mut [MaybeUninit<i64>]) -> Result<()> {
    let slots = out.len();
    let tasks = slots.div_ceil(LEAST_SHARE).min(tch::get_num_threads().max(1) as usize);
    // Each task has a table of the buckets, so this bounds their memory whatever the indices.
    let list = List::new(&pairs[..count], &pairs[slots..][..count], count / tasks + 1)?;
    // The images of one (i, j) stay in one task.
    let start = |task: usize| match slots * task / tasks {
        even if (1..count).contains(&even) => list.end_of_images(even - 1),
        even => even,
    };
    let parts = split(out, (0..tasks).map(|task| start(task + 1) - start(task)));
    for_each(parts.enumerate(), |(task, out)| list.fill(start(task), out))
}

/// The pairs, with `i` cut into buckets of a power of two.
struct List<'a, I> {
    firsts: &'a [I],
    seconds: &'a [I],
    lowest: i64,
    bucket_bits: u32,
    /// Each bucket's first slot, and the end of the last.
    starts: Vec<usize>,
    /// The usual case, which spares a scattered read of `firsts` for every pair.
    buckets_are_rows: bool,
}

impl<'a, I: Index> List<'a, I> {
    fn new(firsts: &'a [I], seconds: &'a [I], most_buckets: usize) -> Result<Self> {
        let [lowest, highest] = [firsts.first(), firsts.last()].map(|i| i.map_or(0, |&i| i.into()));
        let span = highest.abs_diff(lowest);
        let bucket_bits = (0..63).find(|bits| span >> bits <= most_buckets as u64).unwrap_or(63);
        let mut list = Self {
            firsts,
            seconds,
            lowest,
            bucket_bits,
            starts: Vec::new(),
            buckets_are_rows: false,
        };
        list.starts = tabulate_ranges((span >> bucket_bits) as usize + 2, |buckets| {
            let (list, mut slot) = (&list, 0);
            buckets.map(move |bucket| {
                slot += gallop(&firsts[slot..], |&i| list.bucket(i.into()) < bucket);
                slot
            })
        })?;
        let is_sorted = |slots: Range<usize>| {
            firsts[slots.start.saturating_sub(1)..slots.end].is_sorted_by_key(|&i| i.into())
        };
        list.buckets_are_rows =
            bucket_bits == 0 && !map(ranges(firsts.len()), is_sorted)?.contains(&false);
        Ok(list)
    }

    #[inline(always)]
    fn bucket(&self, atom: i64) -> usize {
        (atom.wrapping_sub(self.lowest) as u64 >> self.bucket_bits) as usize
    }

    #[inline(always)]
    fn pair(&self, slot: usize) -> (i64, i64) {
        (self.firsts[slot].into(), self.seconds[slot].into())
    }

    /// The first slot after `slot` that has other atoms.
    #[inline(always)]
    fn end_of_images(&self, slot: usize) -> usize {
        let (pair, mut end) = (self.pair(slot), slot + 1);
        while end < self.firsts.len() && self.pair(end) == pair {
            end += 1;
        }
        end
    }

    /// The first of `slots` whose pair is not below `wanted`.
    #[inline(never)]
    fn search(&self, slots: Range<usize>, (i, j): (i64, i64)) -> usize {
        let (mut row, firsts) = (slots.clone(), self.firsts.get(slots.clone()).unwrap_or_default());
        if !self.buckets_are_rows {
            row.start = slots.start + firsts.partition_point(|&first| first.into() < i);
            row.end = slots.start + firsts.partition_point(|&first| first.into() <= i);
        }
        let seconds = self.seconds.get(row.clone()).unwrap_or_default();
        row.start + seconds.partition_point(|&second| second.into() < j)
    }

    /// The first slot of `wanted`, if it has just this many images. `unseen` has the slots of each
    /// bucket that follow the last pair found there.
    #[inline(always)]
    fn find(
        &self,
        wanted: (i64, i64),
        images: usize,
        unseen: &mut [Range<usize>],
    ) -> Option<usize> {
        let slots = unseen.get_mut(self.bucket(wanted.0))?;
        let is_wanted = |slot: usize| {
            slot < slots.end
                && self.seconds[slot].into() == wanted.1
                && (self.buckets_are_rows || self.firsts[slot].into() == wanted.0)
        };
        let first = if is_wanted(slots.start) {
            slots.start
        } else {
            let start = self.starts[self.bucket(wanted.0)];
            Some(self.search(start..slots.end, wanted)).filter(|&first| is_wanted(first))?
        };
        let end = first + images;
        let matches = (first + 1..end).all(is_wanted) && !is_wanted(end);
        matches.then(|| slots.start = end).map(|()| first)
    }

    /// `out` has the slots from `start` on.
    fn fill(&self, start: usize, out: &mut [MaybeUninit<i64>]) -> Result<()> {
        let mut unseen = collected(self.starts.windows(2).map(|ends| ends[0]..ends[1]))?;
        let (mut slot, end) = (start, self.firsts.len().min(start + out.len()));
        while slot < end {
            if let Some(&[near, .., far]) =
                self.seconds.get(slot + LOOK_AHEAD..=slot + 2 * LOOK_AHEAD)
            {
                prefetch(unseen.as_ptr().wrapping_add(self.bucket(far.into())));
                let mirror = unseen.get(self.bucket(near.into())).map_or(0, |slots| slots.start);
                prefetch(self.seconds.as_ptr().wrapping_add(mirror));
            }
            let ((i, j), images) = (self.pair(slot), self.end_of_images(slot).min(end) - slot);
            let mirror = self.find((j, i), images, &mut unseen);
            let of = |image| mirror.map_or(slot + image, |first| first + images - 1 - image) as i64;
            out[slot - start].write(of(0));
            for image in 1..images {
                out[slot - start + image].write(of(image));
            }
            slot += images;
        }
        for (own, out) in (slot as i64..).zip(&mut out[slot - start..]) {
            out.write(own);
        }
        Ok(())
    }
}

/// `partition_point`, in a time that follows the answer.
fn gallop<V>(values: &[V], is_before: impl Fn(&V) -> bool) -> usize {
    let mut end = 16;
    while values.get(end).is_some_and(&is_before) {
        end *= 4;
    }
    values[..end.min(values.len())].partition_point(is_before)
}
