//! Host memory. Linux grants more than it has and then kills the process, so we ask first.

use std::fs::read_to_string;
use std::ops::Range;

use super::threads::parallel_tasks;
use crate::base::{Error, Result};

/// Less than this is not worth the cost of asking.
pub(super) const SURELY_AVAILABLE: usize = 64 << 20;
const PAGE: usize = 4096;
const HUGE_PAGE: usize = 2 << 20;
/// Small pages that take about as long to map as one huge one.
const SMALL_PIECE: usize = 512 << 10;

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

pub(super) fn collected<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut values = with_capacity(items.len())?;
    values.extend(items);
    Ok(values)
}

/// A vector that is refused, instead of aborting the process, when it does not fit.
pub(super) fn with_capacity<T>(length: usize) -> Result<Vec<T>> {
    let (mut values, bytes) = (Vec::<T>::new(), length.saturating_mul(size_of::<T>()));
    require(bytes)?;
    values.try_reserve_exact(length)?;
    prefer_huge_pages(values.as_ptr().addr()..values.as_ptr().addr() + bytes);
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

/// Makes `values` at least this long.
#[inline]
pub(super) fn grow<T: Clone + Default>(values: &mut Vec<T>, length: usize) -> Result<()> {
    if values.len() < length {
        reserve(values, length - values.len())?;
        values.resize(length, T::default());
    }
    Ok(())
}

/// The whole pages of this size among `addresses`.
fn pages(addresses: &Range<usize>, size: usize) -> Range<usize> {
    let end = addresses.end / size * size;
    addresses.start.next_multiple_of(size).min(end)..end
}

/// `advice` is one of the two below, which change no contents.
fn advise(pages: Range<usize>, advice: libc::c_int) {
    if !pages.is_empty() {
        // SAFETY: no contents change. A kernel that does not know the advice refuses, harmlessly.
        unsafe {
            libc::madvise(std::ptr::without_provenance_mut(pages.start), pages.len(), advice)
        };
    }
}

/// Returns the addresses that it asked them for.
fn prefer_huge_pages(addresses: Range<usize>) -> Range<usize> {
    let huge = pages(&addresses, HUGE_PAGE);
    advise(huge.clone(), libc::MADV_HUGEPAGE);
    huge
}

fn is_resident(page: usize) -> bool {
    let mut state = 0;
    // SAFETY: it writes one byte for the one page, or refuses the address.
    unsafe { libc::mincore(std::ptr::without_provenance_mut(page), 1, &mut state) };
    state & 1 != 0
}

/// Maps fresh memory on all threads. Faulting it in 4 KiB at a time would take longer than the
/// search, and threads that met in one huge page would each clear a copy of it.
pub(super) fn fault_in(spans: &[Range<usize>]) -> Result<()> {
    let mut pieces = Vec::new();
    for span in spans.iter().filter(|span| span.len() >= SMALL_PIECE) {
        let (all, huge) = (pages(span, PAGE), prefer_huge_pages(span.clone()));
        let huge = if huge.is_empty() { all.end..all.end } else { huge };
        let ends = [all.start..huge.start, huge.end..all.end].map(|end| (end, SMALL_PIECE));
        for (part, step) in ends.into_iter().chain([(huge, HUGE_PAGE)]) {
            reserve(&mut pieces, part.len().div_ceil(step))?;
            pieces.extend(part.clone().step_by(step).map(|at| at..part.end.min(at + step)));
        }
    }
    let populate = |(): &mut (), piece: usize| {
        // Memory that the allocator reuses would still have each of its pages looked up.
        if !is_resident(pieces[piece].end - PAGE) {
            advise(pieces[piece].clone(), libc::MADV_POPULATE_WRITE);
        }
        Ok(())
    };
    parallel_tasks(pieces.len(), || (), populate)
}

/// Starts to load a cache line, if `address` has one.
#[inline(always)]
pub(super) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        // SAFETY: every x86-64 has it, and it faults on no address.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(address.cast()) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
