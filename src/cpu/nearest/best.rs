//! The best candidates of one row so far.
//!
//! A short row is put in order by counting what comes before each entry. That is quadratic, but
//! runs in vectors and has no branch to mispredict.

use crate::base::Result;
use crate::cpu::memory::{grow, reserve};
use crate::cpu::sinks::Neighbor;
use crate::geometry::Shift;

/// The most entries that are ordered by counting.
const SHORT: usize = 96;
/// Counting reads whole blocks, so each column has one of padding.
const BLOCK: usize = 8;

#[derive(Default)]
pub(super) struct Best {
    /// At least one.
    pub most: usize,
    pub tie_tolerance: Option<f64>,
    /// No candidate further than this is wanted.
    pub bound: f64,
    len: usize,
    /// Pruning only once the candidates have doubled keeps the time linear.
    prune_at: usize,
    distances: Vec<f64>,
    atoms: Vec<i64>,
    shifts: Vec<Shift>,
    /// Of a long row. Distances are never negative, so their bits are in their order.
    spare: Vec<(u64, Neighbor)>,
}

/// Adds up `comes_before` over the places below `len`, and the rest of their last block.
#[inline(always)]
fn count<A: Copy, B: Copy>(
    (a, b): (&[A], &[B]),
    len: usize,
    comes_before: impl Fn(A, B) -> bool,
) -> usize {
    let (mut sums, padded) = ([0u64; BLOCK], len.next_multiple_of(BLOCK));
    for (a, b) in a[..padded].as_chunks::<BLOCK>().0.iter().zip(b[..padded].as_chunks::<BLOCK>().0)
    {
        for lane in 0..BLOCK {
            sums[lane] += u64::from(comes_before(a[lane], b[lane]));
        }
    }
    sums.iter().sum::<u64>() as usize
}

impl Best {
    pub fn new(most: usize, tie_tolerance: Option<f64>) -> Self {
        Self { most, tie_tolerance, ..Self::default() }
    }

    #[inline(always)]
    pub fn restart(&mut self, bound: f64) {
        (self.len, self.bound, self.prune_at) = (0, bound, 2 * self.most + 16);
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    /// How many more are worth taking before the bound is brought up to date.
    #[inline(always)]
    pub fn room(&self) -> usize {
        self.prune_at.saturating_sub(self.len)
    }

    /// `offer` gives each one's distance, which is NaN if it is no pair. Returns how many it took.
    #[inline(always)]
    pub fn extend(
        &mut self,
        offers: &[u32],
        offer: impl Fn(usize) -> (f64, Neighbor),
    ) -> Result<usize> {
        let (before, bound, room) = (self.len, self.bound, self.len + offers.len() + BLOCK);
        grow(&mut self.distances, room)?;
        grow(&mut self.atoms, room)?;
        grow(&mut self.shifts, room)?;
        let (distances, atoms, shifts) =
            (&mut self.distances[..room], &mut self.atoms[..room], &mut self.shifts[..room]);
        let mut len = before;
        for &place in offers {
            let (distance, Neighbor { atom, shift }) = offer(place as usize);
            (distances[len], atoms[len], shifts[len]) = (distance, atom.into(), shift);
            len += usize::from(distance <= bound);
        }
        self.len = len;
        Ok(len - before)
    }

    /// Keeps those that may still make the row. If there are enough, returns the distance out to
    /// which a search has to look for them to be the row.
    #[inline(always)]
    pub fn prune(&mut self) -> Result<Option<f64>> {
        if self.len < self.most {
            return Ok(None);
        }
        let last = if self.len <= SHORT { self.last_by_counting() } else { self.select()?.0 };
        let needed = last + self.tie_tolerance.unwrap_or(0.0);
        self.retain(|distance, _| distance <= needed);
        if self.len > self.most && self.tie_tolerance.is_none() {
            let last = self.select()?;
            self.retain(|distance, neighbor| (distance, neighbor) <= last);
        }
        (self.bound, self.prune_at) = (self.bound.min(needed), 2 * self.len + 16);
        Ok(Some(needed))
    }

    /// The distance of the row's last.
    #[inline(always)]
    fn last_by_counting(&mut self) -> f64 {
        self.distances[self.len..][..BLOCK].fill(f64::INFINITY);
        let (distances, mut last) = (&self.distances[..], 0);
        for &own in &distances[..self.len] {
            let nearer = count((distances, distances), self.len, |other, _| other < own);
            last = last.max(own.to_bits() * u64::from(nearer < self.most));
        }
        f64::from_bits(last)
    }

    /// The row's last, with ties going to the lower neighbour.
    #[inline(never)]
    fn select(&mut self) -> Result<(f64, Neighbor)> {
        let mut spare = std::mem::take(&mut self.spare);
        spare.clear();
        reserve(&mut spare, self.len)?;
        spare.extend((0..self.len).map(|at| (self.distances[at].to_bits(), self.neighbor(at))));
        let (distance, neighbor) = *spare.select_nth_unstable(self.most - 1).1;
        self.spare = spare;
        Ok((f64::from_bits(distance), neighbor))
    }

    #[inline(always)]
    fn neighbor(&self, at: usize) -> Neighbor {
        Neighbor { atom: self.atoms[at] as u32, shift: self.shifts[at] }
    }

    #[inline(always)]
    fn retain(&mut self, keeps: impl Fn(f64, Neighbor) -> bool) {
        let (len, mut kept) = (self.len, 0);
        let (distances, atoms, shifts) =
            (&mut self.distances[..len], &mut self.atoms[..len], &mut self.shifts[..len]);
        for at in 0..len {
            let (distance, atom, shift) = (distances[at], atoms[at], shifts[at]);
            (distances[kept], atoms[kept], shifts[kept]) = (distance, atom, shift);
            kept += usize::from(keeps(distance, Neighbor { atom: atom as u32, shift }));
        }
        self.len = kept;
    }

    /// Appends the row, in `(j, S)` order.
    #[inline(always)]
    pub fn append_to(&mut self, rows: &mut Vec<Neighbor>) -> Result<()> {
        let (start, len) = (rows.len(), self.len);
        reserve(rows, len)?;
        rows.extend((0..len).map(|at| self.neighbor(at)));
        let row = &mut rows[start..];
        if !(2..=SHORT / 2).contains(&len) {
            row.sort_unstable();
            return Ok(());
        }
        self.atoms[len..][..BLOCK].fill(i64::MAX);
        for at in 0..len {
            let (atom, shift) = (self.atoms[at], self.shifts[at]);
            let is_before =
                |other, its_shift| (other < atom) | ((other == atom) & (its_shift < shift));
            row[count((&self.atoms, &self.shifts), len, is_before)] = self.neighbor(at);
        }
        Ok(())
    }
}
