//! A sort on all threads: each sorts a share, and then merges one interval of all the shares.

use crate::base::Result;
use crate::cpu::memory::collected;
use crate::cpu::parallel::{for_each, split, tabulate};

const LEAST_SHARE: usize = 1024;
/// The splitters are chosen on one thread, in a time that grows as the square of this.
const MOST_SHARES: usize = 32;

/// Ordered by system, key and atom. No two are equal, so any way of sorting gives the same order.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry(u128);

impl Entry {
    pub fn new(system: usize, key: u64, atom: usize) -> Self {
        Self((system as u128) << 96 | u128::from(key) << 32 | atom as u128)
    }

    fn system(self) -> u32 {
        (self.0 >> 96) as u32
    }

    pub fn key(self) -> u64 {
        (self.0 >> 32) as u64
    }

    pub fn atom(self) -> usize {
        self.0 as u32 as usize
    }
}

fn sort_each_system(entries: &mut [Entry]) -> Result<()> {
    entries.chunk_by_mut(|a, b| a.system() == b.system()).for_each(<[Entry]>::sort_unstable);
    Ok(())
}

/// `entries` are in the order of their systems already.
pub(super) fn sorted(mut entries: Vec<Entry>) -> Result<Vec<Entry>> {
    let shares = (entries.len() / LEAST_SHARE).min(MOST_SHARES);
    let shares = if shares > 1 { shares.min(tch::get_num_threads().max(1) as usize) } else { 1 };
    let length = entries.len().div_ceil(shares).max(1);
    for_each(entries.chunks_mut(length), sort_each_system)?;
    if shares == 1 {
        return Ok(entries);
    }

    let sample = |at: usize| entries[at * entries.len() / (shares * shares)];
    let mut samples = collected((0..shares * shares).map(sample))?;
    samples.sort_unstable();
    let samples = &samples;
    let pieces = |interval: usize| {
        entries.chunks(length).map(move |share| {
            // The least entry need not be among the samples.
            let [start, end] = [interval, interval + 1].map(|at| match samples.get(at * shares) {
                _ if at == 0 => 0,
                Some(bound) => share.partition_point(|entry| entry < bound),
                None => share.len(),
            });
            &share[start..end]
        })
    };
    let mut merged = tabulate(entries.len(), |_| Entry::default())?;
    let lengths = (0..shares).map(|interval| pieces(interval).map(<[Entry]>::len).sum());
    for_each(split(&mut merged, lengths).enumerate(), |(interval, part)| {
        part.iter_mut().zip(pieces(interval).flatten()).for_each(|(out, entry)| *out = *entry);
        sort_each_system(part)
    })?;
    Ok(merged)
}
