//! Counts each row's slots. A row of an unsorted list has its centre's share of the pairs.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::base::Result;
use crate::cpu::binning::Sets;
use crate::cpu::budget::{Budget, Meter};
use crate::cpu::filter::Lanes;
use crate::cpu::parallel::tabulate;
use crate::cpu::round::Round;
use crate::cpu::rule::Rule;
use crate::cpu::tiles::TILE;
use crate::cpu::walk::{Needs, Sink, walk};
use crate::geometry::Real;

/// By atom if the list is sorted, and otherwise by place. `None` if the budget ran out.
pub(in crate::cpu) fn row_lengths<T: Real>(
    sets: &Sets<T>,
    rule: &Rule<T>,
    rows: usize,
    budget: &Budget,
) -> Result<Option<Vec<usize>>> {
    let lengths = tabulate(rows, |_| AtomicUsize::new(0))?;
    let counter = || Counter {
        rule,
        meter: Meter::new(budget),
        lengths: &lengths,
        found: [0; TILE],
        lanes: Lanes::default(),
    };
    let outcome =
        walk(sets, rule, if rule.sorted { Needs::Rows } else { Needs::EachPairOnce }, counter);
    if budget.is_spent() {
        return Ok(None);
    }
    outcome?;
    tabulate(lengths.len(), |row| lengths[row].load(Relaxed)).map(Some)
}

struct Counter<'a, T> {
    rule: &'a Rule<'a, T>,
    meter: Meter<'a>,
    lengths: &'a [AtomicUsize],
    found: [usize; TILE],
    lanes: Lanes,
}

impl<T: Real> Sink<'_, T> for Counter<'_, T> {
    fn add(&mut self, round: &Round<T>) -> Result<()> {
        let (rule, mut counted, mut examined) = (self.rule, 0, 0);
        let copies = if rule.full && !rule.sorted { 2 } else { 1 };
        let self_pair = usize::from(rule.has_unmet_pair() && round.is_first);
        for (centre, found) in round.centres.iter().zip(&mut self.found) {
            let (pairs, candidates) = round.count(centre, &mut self.lanes)?;
            let before = if round.is_first { 0 } else { *found };
            *found = before + self_pair + copies * pairs;
            (counted, examined) = (counted + *found - before, examined + candidates);
            self.lengths[centre.row].store(*found, Relaxed);
        }
        self.meter.add(counted, examined)
    }
}
