//! Whole-array steps on torch's threads. None of their results depends on the thread count.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::memory::{collected, with_capacity};
use super::threads::parallel_tasks;
use crate::base::{Fault, Result};

/// Items per task, for work of a few nanoseconds an item.
const GRAIN: usize = 1024;

/// The ranges that share `0..length` out among tasks. Long arrays get longer ones.
pub(super) fn ranges(length: usize) -> impl ExactSizeIterator<Item = Range<usize>> + Clone {
    let step = (length / 256).max(GRAIN);
    (0..length).step_by(step).map(move |start| start..length.min(start + step))
}

pub(super) fn for_each<V: Send>(
    items: impl ExactSizeIterator<Item = V>,
    task: impl Fn(V) -> Result<()> + Sync,
) -> Result<()> {
    if items.len() <= 1 {
        return items.into_iter().try_for_each(task);
    }
    let items = collected(items.map(|item| Mutex::new(Some(item))))?;
    let take = |at: usize| items[at].lock().ok()?.take();
    parallel_tasks(items.len(), || (), |(), at| take(at).map_or(Ok(()), &task))
}

/// Cuts `values` into consecutive parts of these lengths.
pub(super) fn split<V>(
    mut values: &mut [V],
    lengths: impl ExactSizeIterator<Item = usize>,
) -> impl ExactSizeIterator<Item = &mut [V]> {
    lengths.map(move |length| values.split_off_mut(..length).unwrap_or_default())
}

/// One value for each item, each in a task of its own.
pub(super) fn map<V: Send, R: Send>(
    items: impl ExactSizeIterator<Item = V>,
    value: impl Fn(V) -> R + Sync,
) -> Result<Vec<R>> {
    concat(items.map(|item| (item, 1)), |item| [value(item)].into_iter())
}

/// `value(0..length)`.
pub(super) fn tabulate<R: Send>(
    length: usize,
    value: impl Fn(usize) -> R + Sync,
) -> Result<Vec<R>> {
    tabulate_ranges(length, |range| range.map(&value))
}

/// The same, for values that are cheaper to make in runs.
pub(super) fn tabulate_ranges<R: Send, Values: Iterator<Item = R>>(
    length: usize,
    values: impl Fn(Range<usize>) -> Values + Sync,
) -> Result<Vec<R>> {
    concat(ranges(length).map(|range| (range.clone(), range.len())), values)
}

/// The same for values that may be faults, of which it returns the gravest.
pub(super) fn tabulate_or_fault<R: Send + Default, Values: Iterator<Item = Result<R, Fault>>>(
    length: usize,
    values: impl Fn(Range<usize>) -> Values + Sync,
) -> Result<Result<Vec<R>, Fault>> {
    let faulty = AtomicBool::new(false);
    let note = |_: &Fault| faulty.store(true, Relaxed);
    let made = tabulate_ranges(length, |range| {
        values(range).map(|value| value.inspect_err(note).unwrap_or_default())
    })?;
    let gravest = faulty.into_inner().then(|| values(0..length).filter_map(Result::err).min());
    Ok(gravest.flatten().map_or(Ok(made), Err))
}

/// Joins each item's `values`, of which it has as many as it says. The thread that makes a value
/// is the first to touch its memory, so the page faults are shared out too.
pub(super) fn concat<V: Send, R: Send, Values: Iterator<Item = R>>(
    items: impl ExactSizeIterator<Item = (V, usize)>,
    values: impl Fn(V) -> Values + Sync,
) -> Result<Vec<R>> {
    let items = collected(items)?;
    let length = items.iter().map(|(_, length)| length).sum();
    let mut joined = with_capacity(length)?;
    let mut rest = joined.spare_capacity_mut();
    let parts = items
        .into_iter()
        .map(|(item, length)| (item, rest.split_off_mut(..length).unwrap_or_default()));
    for_each(parts, |(item, part)| {
        let written = part.iter_mut().zip(values(item)).map(|(out, value)| out.write(value));
        assert_eq!(written.fold(0, |count, _| count + 1), part.len());
        Ok(())
    })?;
    // SAFETY: the parts make up the first `length` values, and every task has filled its own.
    unsafe { joined.set_len(length) };
    Ok(joined)
}

/// The sums of the first `0..=values.len()` values.
pub(super) fn running_sums(values: &[usize]) -> Result<Vec<usize>> {
    let ranges = ranges(values.len() + 1);
    let value = |at: usize| values.get(at).copied().unwrap_or(0);
    let totals = map(ranges.clone(), |range| range.map(value).sum::<usize>())?;
    let mut sum = 0;
    let parts = ranges.zip(totals).map(|(range, total)| {
        sum += total;
        ((range.clone(), sum - total), range.len())
    });
    concat(parts, |(range, mut sum)| {
        range.map(move |at| {
            sum += value(at);
            sum - value(at)
        })
    })
}
