//! Sorted rows: each centre meets its whole shell, so one task has all of a row.

use std::cmp::Ordering;
use std::ops::ControlFlow;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::binning::Binned;
use super::budget::{Budget, Meter};
use super::columns::{Columns, Index};
use super::memory::{collected, reserve};
use super::rule::{Point, Rule};
use super::threads::parallel_tasks;
use super::traversal::{Round, Sink, TILE, Walker, bits};
use crate::base::Result;
use crate::geometry::{Real, Shift, Vec3, pair_delta};

/// The length of each atom's row.
pub(super) fn count<T: Real>(
    binned: &Binned<T>,
    rule: Rule<T>,
    budget: &Budget,
) -> Result<Vec<usize>> {
    let lengths = collected(binned.atoms.iter().map(|_| AtomicUsize::new(0)))?;
    let count_task = |walker: &mut Walker<T>, task: usize| {
        if !budget.is_spent() {
            let meter = Meter::new(budget);
            walker
                .walk_task(task, &mut Counter { rule, meter, lengths: &lengths, found: [0; TILE] });
        }
        Ok(())
    };
    parallel_tasks(Walker::tasks(binned), || Walker::new(binned, rule), count_task)?;
    collected(lengths.into_iter().map(AtomicUsize::into_inner))
}

/// `rows` has each atom's slots, as many as `count` found.
pub(super) fn fill<T: Real, I: Index>(
    binned: &Binned<T>,
    rule: Rule<T>,
    rows: &[Mutex<Columns<T, I>>],
) -> Result<()> {
    let state = || {
        (
            Walker::new(binned, rule),
            Writer { rule, rows, entries: Default::default(), outcome: Ok(()) },
        )
    };
    parallel_tasks(Walker::tasks(binned), state, |(walker, writer), task| {
        walker.walk_task(task, writer);
        writer.outcome.clone()
    })
}

struct Counter<'a, T> {
    rule: Rule<'a, T>,
    meter: Meter<'a>,
    lengths: &'a [AtomicUsize],
    found: [usize; TILE],
}

impl<T: Real> Sink<T> for Counter<'_, T> {
    fn add(&mut self, round: &Round<T>) -> ControlFlow<()> {
        let kept =
            |found: &[usize]| found.iter().map(|&n| n.min(self.rule.max_neighbors)).sum::<usize>();
        let before = kept(&self.found);
        for (other, &hits) in round.candidates.iter().zip(round.hits) {
            for k in bits(hits) {
                self.found[k] += usize::from(self.rule.belongs_in_row(&round.centres[k], other));
            }
        }
        self.meter.add(kept(&self.found) - before, round.hit_count().max(round.retested))
    }

    fn flush(&mut self, centres: &[Point<T>]) {
        for (centre, found) in centres.iter().zip(std::mem::take(&mut self.found)) {
            self.lengths[centre.atom as usize].store(found.min(self.rule.max_neighbors), Relaxed);
        }
    }
}

#[derive(Clone, Copy)]
struct Entry<T> {
    atom: u32,
    shift: Shift,
    delta: Vec3<T>,
    distance: T,
}

fn keep_nearest<T: Real>(entries: &mut Vec<Entry<T>>, most: usize) {
    if entries.len() > most {
        let key = |entry: &Entry<T>| (entry.distance, entry.atom, entry.shift);
        entries.select_nth_unstable_by(most, |a, b| {
            key(a).partial_cmp(&key(b)).unwrap_or(Ordering::Equal)
        });
        entries.truncate(most);
    }
}

struct Writer<'a, 'b, T, I> {
    rule: Rule<'a, T>,
    rows: &'a [Mutex<Columns<'b, T, I>>],
    entries: [Vec<Entry<T>>; TILE],
    outcome: Result<()>,
}

impl<T: Real, I: Index> Sink<T> for Writer<'_, '_, T, I> {
    fn add(&mut self, round: &Round<T>) -> ControlFlow<()> {
        let mut rows = self.entries.iter_mut().take(round.centres.len());
        self.outcome = rows.try_for_each(|entries| reserve(entries, round.candidates.len()));
        if self.outcome.is_err() {
            return ControlFlow::Break(());
        }
        for (other, &hits) in round.candidates.iter().zip(round.hits) {
            for k in bits(hits).filter(|&k| self.rule.belongs_in_row(&round.centres[k], other)) {
                let (centre, shift) = (&round.centres[k], other.shift - round.centres[k].shift);
                // Adding zero makes a zero component positive, as in an unordered list.
                let delta = pair_delta(centre.position, other.position, shift, round.cell)
                    + Vec3::default();
                self.entries[k].push(Entry {
                    atom: other.atom,
                    shift,
                    delta,
                    distance: delta.dot(delta).sqrt(),
                });
            }
        }
        // Pruning only once a row has doubled keeps both the time and the memory linear.
        let most = self.rule.max_neighbors;
        let long_rows = self.entries.iter_mut().filter(|entries| entries.len() / 2 > most);
        long_rows.for_each(|entries| keep_nearest(entries, most));
        ControlFlow::Continue(())
    }

    fn flush(&mut self, centres: &[Point<T>]) {
        for (centre, entries) in centres.iter().zip(&mut self.entries) {
            keep_nearest(entries, self.rule.max_neighbors);
            entries.sort_unstable_by_key(|entry| (entry.atom, entry.shift));
            let mut row = self.rows[centre.atom as usize].lock().expect("each row has one task");
            for (slot, entry) in entries.drain(..).enumerate() {
                row.write(
                    slot,
                    [centre.atom, entry.atom],
                    entry.delta,
                    entry.distance,
                    entry.shift,
                );
            }
        }
    }
}
