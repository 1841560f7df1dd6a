//! Host memory. Linux grants more than it has and then kills the process, so we ask first.

use std::fs::read_to_string;

use crate::base::{Error, Result};

/// Less than this is not worth the cost of asking.
pub(super) const SURELY_AVAILABLE: usize = 64 << 20;
const HUGE_PAGE: usize = 2 << 20;

pub(super) fn require(bytes: usize) -> Result<()> {
    if bytes > SURELY_AVAILABLE
        && let available = available()
        && bytes > available
    {
        let detail = format!("{bytes} bytes are needed, and {available} are available");
        return Err(Error::OutOfMemory { detail });
    }
    Ok(())
}

/// The least that the machine, the container and the address-space limit each leave.
pub(super) fn available() -> usize {
    let machine = field("/proc/meminfo", "MemAvailable:").map(|kib| kib << 10);
    let container = |folder: &str, limit: &str, resident: &str| {
        let limit = field(&format!("{folder}/{limit}"), "")?;
        Some(limit.saturating_sub(field(&format!("{folder}/memory.stat"), resident)?))
    };
    let address_space = field("/proc/self/limits", "Max address space")
        .zip(field("/proc/self/status", "VmSize:"))
        .map(|(limit, kib)| limit.saturating_sub(kib << 10));
    let limits = [
        machine,
        container("/sys/fs/cgroup", "memory.max", "anon "),
        container("/sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss "),
        address_space,
    ];
    limits.into_iter().flatten().min().unwrap_or(usize::MAX)
}

/// The number after `label`; `None` also for "max" and "unlimited".
fn field(path: &str, label: &str) -> Option<usize> {
    let text = read_to_string(path).ok()?;
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
}

pub(super) fn filled<T: Clone>(value: T, length: usize) -> Result<Vec<T>> {
    collected(std::iter::repeat_n(value, length))
}

/// A vector that is refused, instead of aborting the process, when it does not fit.
pub(super) fn collected<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let length = items.len();
    require(length * size_of::<T>())?;
    let mut values = Vec::new();
    values.try_reserve_exact(length)?;
    prefer_huge_pages(values.spare_capacity_mut());
    values.extend(items);
    Ok(values)
}

/// Makes room for `more` values, so that pushing them cannot abort the process.
#[inline]
pub(super) fn reserve<T>(values: &mut Vec<T>, more: usize) -> Result<()> {
    if values.capacity() - values.len() < more {
        require(more.max(values.capacity()).saturating_mul(size_of::<T>()))?;
        values.try_reserve(more)?;
    }
    Ok(())
}

/// Faulting in fresh memory 4 KiB at a time takes longer than the search itself. So its middle
/// gets huge pages, and its ends are faulted in at once.
pub(super) fn prefer_huge_pages<T>(memory: &mut [T]) {
    const PAGE: usize = 4096;
    let (start, bytes) = (memory.as_mut_ptr().cast::<u8>(), size_of_val(memory));
    let advise = |from: usize, to: usize, advice| {
        // SAFETY: the range lies within `memory`, and the advice changes none of its contents.
        // A kernel that does not know it refuses, which is harmless.
        unsafe { libc::madvise(start.add(from).cast(), (to - from) / PAGE * PAGE, advice) };
    };
    if bytes >= 2 * HUGE_PAGE {
        let middle = start.align_offset(HUGE_PAGE);
        let tail = middle + (bytes - middle) / HUGE_PAGE * HUGE_PAGE;
        advise(middle, tail, libc::MADV_HUGEPAGE);
        advise(start.align_offset(PAGE), middle, libc::MADV_POPULATE_WRITE);
        advise(tail, bytes, libc::MADV_POPULATE_WRITE);
    }
}
