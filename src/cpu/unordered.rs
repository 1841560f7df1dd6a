//! A list in no particular order: each task counts its pairs, then writes its own run of slots.

use std::hint::select_unpredictable;
use std::ops::ControlFlow;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use once_cell::sync::Lazy;

use super::binning::Binned;
use super::budget::{Budget, Meter};
use super::columns::{Columns, Index};
use super::filter::ROUND;
use super::memory::collected;
use super::rule::Rule;
use super::threads::parallel_tasks;
use super::traversal::{Round, Sink, TILE, Walker, bits};
use crate::base::Result;
use crate::geometry::{Real, Vec3, pair_delta};

/// The pairs of each task.
pub(super) fn count<T: Real>(
    binned: &Binned<T>,
    rule: Rule<T>,
    budget: &Budget,
) -> Result<Vec<usize>> {
    let counts = collected((0..Walker::tasks(binned)).map(|_| AtomicUsize::new(0)))?;
    let count_task = |walker: &mut Walker<T>, task: usize| {
        if !budget.is_spent() {
            let mut counter = Counter { meter: Meter::new(budget), full: rule.full, found: 0 };
            walker.walk_task(task, &mut counter);
            counts[task].store(counter.found, Relaxed);
        }
        Ok(())
    };
    parallel_tasks(counts.len(), || Walker::new(binned, rule), count_task)?;
    collected(counts.into_iter().map(AtomicUsize::into_inner))
}

/// Takes the slots that it fills off the front of `columns`.
pub(super) fn fill<T: Real, I: Index>(
    binned: &Binned<T>,
    rule: Rule<T>,
    counts: &[usize],
    columns: &mut Columns<T, I>,
) -> Result<()> {
    let parts = collected(counts.iter().map(|&count| Mutex::new(columns.take_front(count))))?;
    let fill_task = |(walker, codes): &mut (Walker<T>, Vec<u16>), task: usize| {
        let columns = &mut parts[task].lock().expect("each part has one task");
        walker.walk_task(task, &mut Writer { columns, codes, full: rule.full });
        Ok(())
    };
    parallel_tasks(parts.len(), || (Walker::new(binned, rule), vec![0; CODES]), fill_task)
}

struct Counter<'a> {
    meter: Meter<'a>,
    full: bool,
    found: usize,
}

impl<T> Sink<T> for Counter<'_> {
    fn add(&mut self, round: &Round<T>) -> ControlFlow<()> {
        let pairs = round.hit_count() << usize::from(self.full);
        self.found += pairs;
        self.meter.add(pairs, round.retested)
    }
}

/// Stops when its columns are full.
struct Writer<'a, 'b, T, I> {
    columns: &'a mut Columns<'b, T, I>,
    codes: &'a mut [u16],
    full: bool,
}

/// Room for every hit of a round, and for the excess that `list_hits` writes.
const CODES: usize = (ROUND + 1) * TILE;

/// The places of each byte's set bits, and how many there are.
static BITS_OF_BYTE: Lazy<[([u16; 8], u16); 256]> = Lazy::new(|| {
    std::array::from_fn(|byte| {
        let mut places = bits(byte as u32);
        (std::array::from_fn(|_| places.next().unwrap_or(0) as u16), byte.count_ones() as u16)
    })
});

/// Writes `candidate * TILE + centre` for each hit, and returns how many there are.
///
/// A loop over one candidate's hits would end unpredictably, so each byte of a mask writes eight
/// codes whatever it has, and the next overwrites the excess.
fn list_hits<T>(round: &Round<T>, codes: &mut [u16]) -> usize {
    let (table, mut count) = (&*BITS_OF_BYTE, 0);
    for centre in (0..round.centres.len()).step_by(8) {
        for (first, mask) in (centre as u16..).step_by(TILE).zip(round.hits) {
            let (places, hits) = &table[usize::from((mask >> centre) as u8)];
            codes[count..count + 8].copy_from_slice(&places.map(|place| first + place));
            count += usize::from(*hits);
        }
    }
    count
}

impl<T: Real, I: Index> Sink<T> for Writer<'_, '_, T, I> {
    fn add(&mut self, round: &Round<T>) -> ControlFlow<()> {
        let count = list_hits(round, self.codes);
        for mirror in [false, true].into_iter().take(1 + usize::from(self.full)) {
            self.columns.take_front(count).fill(self.codes.iter().map(|&code| {
                let centre = &round.centres[usize::from(code) % TILE];
                let other = &round.candidates[usize::from(code) / TILE];
                let backwards = (other.atom < centre.atom)
                    | ((other.atom == centre.atom) & (other.shift < centre.shift));
                let (from, to) =
                    select_unpredictable(backwards != mirror, (other, centre), (centre, other));
                let shift = to.shift - from.shift;
                // Adding zero makes a zero component positive, as on the GPU.
                let delta =
                    pair_delta(from.position, to.position, shift, round.cell) + Vec3::default();
                ([from.atom, to.atom], delta, shift)
            }));
        }
        if self.columns.len() == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}
