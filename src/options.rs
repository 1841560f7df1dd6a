//! What to search for, and the form of the result.

use tch::Kind;

use crate::error::{Error, Result};
use crate::limits::{CUTOFFS, MAX_NEIGHBORS, MAX_PAIRS};

/// How a GPU finds the pairs. The result is the same; the choice is there for tests and timing.
#[repr(u8)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Algorithm {
    /// The faster one for the input's shape.
    #[default]
    Auto,
    /// Always bin the atoms. The CPU does so in any case.
    CellList,
    /// Try every pair of atoms wherever that can serve, which is what `Auto` does at present: for
    /// an unordered list of at most 1,200 atoms that share one cell and pbc, and for the systems
    /// of at most 64 atoms in a batch without a lattice.
    AllPairs,
}

/// The cutoff, and the form of the list. Values are checked by the call that uses them.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Options {
    pub(crate) cutoff: f64,
    pub(crate) capacity: Option<usize>,
    pub(crate) full: bool,
    pub(crate) shifts: bool,
    pub(crate) index_dtype: Kind,
    pub(crate) sorted: bool,
    pub(crate) min_cutoff: f64,
    pub(crate) self_pairs: bool,
    pub(crate) max_neighbors: Option<usize>,
    pub(crate) algorithm: Algorithm,
    /// NNPOps' rules: the cutoff is inclusive, a pair has one image, and overflow truncates.
    pub(crate) nnpops: bool,
}

impl Options {
    /// The half list of pairs with `distance < cutoff`, at its exact size, with int64 indices.
    pub fn new(cutoff: f64) -> Self {
        Self {
            cutoff,
            capacity: None,
            full: false,
            shifts: false,
            index_dtype: Kind::Int64,
            sorted: false,
            min_cutoff: 0.0,
            self_pairs: false,
            max_neighbors: None,
            algorithm: Algorithm::Auto,
            nnpops: false,
        }
    }

    /// Gives the outputs this many slots, pairs first and harmless padding after them. The call
    /// then never waits for the GPU, and can be captured in a CUDA graph.
    pub fn capacity(self, capacity: usize) -> Self {
        Self { capacity: Some(capacity), ..self }
    }

    /// Lists `(j, i, -S)` beside each `(i, j, S)`. The half list has `i < j`, or `i == j` with `S`
    /// lexicographically positive.
    pub fn full(self, full: bool) -> Self {
        Self { full, ..self }
    }

    /// Also returns each pair's `S`, where `delta = r[j] - r[i] + S @ cell`.
    pub fn shifts(self, shifts: bool) -> Self {
        Self { shifts, ..self }
    }

    /// The type of the indices: `Kind::Int64` or `Kind::Int`.
    pub fn index_dtype(self, index_dtype: Kind) -> Self {
        Self { index_dtype, ..self }
    }

    /// Orders the pairs by `(i, j, S)`, bit for bit the same on every run, and returns CSR offsets.
    /// Torch's deterministic switch gives the same order.
    pub fn sorted(self, sorted: bool) -> Self {
        Self { sorted, ..self }
    }

    /// Leaves out pairs with `distance < min_cutoff`.
    pub fn min_cutoff(self, min_cutoff: f64) -> Self {
        Self { min_cutoff, ..self }
    }

    /// Lists `(i, i, 0)` once for each atom, in half and full lists, whatever `min_cutoff` and
    /// `type_cutoffs` say.
    pub fn self_pairs(self, self_pairs: bool) -> Self {
        Self { self_pairs, ..self }
    }

    /// Keeps each atom's nearest neighbours only, with ties going to the lower `(j, S)`. Needs a
    /// full list. A self-pair counts as a neighbour. At most 4,096.
    pub fn max_neighbors(self, max_neighbors: usize) -> Self {
        Self { max_neighbors: Some(max_neighbors), ..self }
    }

    /// Overrides the choice of GPU algorithm.
    pub fn algorithm(self, algorithm: Algorithm) -> Self {
        Self { algorithm, ..self }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        if !CUTOFFS.contains(&self.cutoff) {
            let expected = format!("a number from {:e} to {:e}", CUTOFFS.start(), CUTOFFS.end());
            return Err(Error::argument("cutoff", expected, format!("{:?}", self.cutoff)));
        }
        if !(0.0..=self.cutoff).contains(&self.min_cutoff) {
            return Err(Error::argument(
                "min_cutoff",
                "a number from 0 to the cutoff",
                self.min_cutoff,
            ));
        }
        if let Some(capacity) = self.capacity.filter(|&capacity| capacity > MAX_PAIRS) {
            return Err(Error::argument("capacity", format!("0 to {MAX_PAIRS}"), capacity));
        }
        if let Some(most) = self.max_neighbors.filter(|&most| most > MAX_NEIGHBORS) {
            return Err(Error::argument("max_neighbors", format!("0 to {MAX_NEIGHBORS}"), most));
        }
        if !matches!(self.index_dtype, Kind::Int | Kind::Int64) {
            let got = format!("{:?}", self.index_dtype);
            let (argument, expected) = ("index_dtype", "int32 or int64");
            return Err(Error::InvalidDtype { argument, expected, got });
        }
        Ok(())
    }
}
