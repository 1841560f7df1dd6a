//! The best candidates of one row so far.

use crate::base::Result;
use crate::cpu::memory::reserve;
use crate::cpu::sinks::Neighbor;

/// Distances are never negative, so their bits are in their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    distance: u64,
    neighbor: Neighbor,
}

pub(super) struct Best {
    /// At least one.
    pub most: usize,
    pub tie_tolerance: Option<f64>,
    /// No candidate further than this is wanted.
    pub bound: f64,
    candidates: Vec<Candidate>,
    /// Pruning only once the candidates have doubled keeps the time linear.
    prune_at: usize,
}

impl Best {
    pub fn new(most: usize, tie_tolerance: Option<f64>) -> Self {
        Self { most, tie_tolerance, bound: 0.0, candidates: Vec::new(), prune_at: 0 }
    }

    pub fn restart(&mut self, bound: f64) {
        self.candidates.clear();
        (self.bound, self.prune_at) = (bound, 2 * self.most + 8);
    }

    pub fn len(&self) -> usize {
        self.candidates.len()
    }

    #[inline(always)]
    pub fn add(&mut self, distance: f64, neighbor: Neighbor) -> Result<()> {
        reserve(&mut self.candidates, 1)?;
        self.candidates.push(Candidate { distance: distance.to_bits(), neighbor });
        if self.candidates.len() >= self.prune_at {
            self.prune();
        }
        Ok(())
    }

    /// Keeps those that may still make the row. If there are enough, returns the distance out to
    /// which a search has to look for them to be the row.
    #[inline(never)]
    pub fn prune(&mut self) -> Option<f64> {
        if self.candidates.len() < self.most {
            return None;
        }
        let last = self.candidates.select_nth_unstable(self.most - 1).1.distance;
        let needed = f64::from_bits(last) + self.tie_tolerance.unwrap_or(0.0);
        match self.tie_tolerance {
            Some(_) => self.candidates.retain(|candidate| candidate.distance <= needed.to_bits()),
            None => self.candidates.truncate(self.most),
        }
        (self.bound, self.prune_at) = (self.bound.min(needed), 2 * self.candidates.len() + 8);
        Some(needed)
    }

    /// Appends the row, in `(j, S)` order.
    pub fn append_to(&self, rows: &mut Vec<Neighbor>) -> Result<()> {
        let start = rows.len();
        reserve(rows, self.candidates.len())?;
        rows.extend(self.candidates.iter().map(|candidate| candidate.neighbor));
        rows[start..].sort_unstable();
        Ok(())
    }
}
