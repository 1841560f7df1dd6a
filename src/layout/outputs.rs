//! The tensors that a search returns.

use tch::{Kind, Tensor};

use crate::base::{Report, Result};
use crate::request::{Format, Request};
use crate::torch::{self, with_counted_writes};

/// Every output of a search, over `P` slots: first the pairs, then any padding.
///
/// A padding slot has `i == j` (between two sets, any valid `i` and `j`), a zero shift,
/// `delta = (cutoff, 0, 0)`, `distance = cutoff` and no gradient. After a failed search every delta
/// and distance is NaN, and the indices stay in range.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outputs {
    /// `[2, P]`: the rows are `i` and `j`.
    pub pairs: Tensor,
    /// `[P, 3]`: `r[j] - r[i] + S @ cell`.
    pub deltas: Tensor,
    /// `[P]`: the deltas' lengths.
    pub distances: Tensor,
    /// `[P, 3]` int32: each pair's `S`, if asked for.
    pub shifts: Option<Tensor>,
    /// `[atoms + 1]` int64, for a sorted list: atom `i` has the slots `offsets[i]..offsets[i + 1]`.
    pub offsets: Option<Tensor>,
    /// `[atoms]` int64, for a matrix.
    pub(crate) counts: Option<Tensor>,
    pub(crate) no_reverse: Option<&'static str>,
    /// There is no `reverse` either if this table is not symmetric.
    pub(crate) type_cutoffs: Option<Tensor>,
    pub(crate) batch: Option<Tensor>,
    /// A `Report`, on the device.
    pub(crate) status: Tensor,
    pub(crate) slots: usize,
    pub(crate) cutoff: f64,
    /// How many there are for `i` and for `j` to index.
    pub(crate) ends: [usize; 2],
}

impl Outputs {
    /// The number of pairs, as a 0-d int64 tensor on the input's device. Each call gives a new one.
    pub fn count(&self) -> Result<Tensor> {
        Ok(self.status.f_select_copy(0, Report::COUNT_WORD)?)
    }

    /// `[P]` bool, false at padding. It stays true on a failed search's NaN, so hides no failure.
    pub fn mask(&self) -> Result<Tensor> {
        Ok(self.distances.f_ne(self.cutoff)?)
    }

    /// Uninitialised. A matrix has `size` slots for each atom, and shapes to match.
    pub(crate) fn allocate(request: &Request, size: usize, frame: Frame) -> Result<Self> {
        let axes = [request.atoms as i64, size as i64];
        let slots = if request.format == Format::Matrix { &axes[..] } else { &axes[1..] };
        let empty = |before: &[i64], after: &[i64], kind| {
            torch::empty(&[before, slots, after].concat(), kind, request.device)
        };
        let options = &request.options;
        let (offsets, counts) =
            if request.format == Format::Matrix { (None, frame.rows) } else { (frame.rows, None) };
        Ok(Self {
            pairs: empty(&[2], &[], options.index_dtype)?,
            deltas: empty(&[], &[3], request.kind)?,
            distances: empty(&[], &[], request.kind)?,
            shifts: request.wants_shifts().then(|| empty(&[], &[3], Kind::Int)).transpose()?,
            offsets,
            counts,
            status: frame.status,
            slots: request.slots(size),
            cutoff: options.cutoff,
            ends: [request.rows(), request.atoms],
            no_reverse: request.obstacle_to_reverse(),
            type_cutoffs: request.table_for_reverse().map(Tensor::shallow_clone),
            batch: request.row_batch().map(Tensor::shallow_clone),
        })
    }

    /// Drops what only the search or the backward needed.
    pub(crate) fn keep_only_asked(&mut self, request: &Request) {
        self.shifts.take_if(|_| !request.options.shifts);
        self.offsets.take_if(|_| !request.options.sorted);
    }
}

/// The outputs whose size is known before the pairs are counted.
pub(crate) struct Frame {
    pub status: Tensor,
    /// The offsets of sorted rows, or the lengths of a matrix's.
    pub rows: Option<Tensor>,
}

impl Frame {
    /// `make` gives an int64 tensor of the length asked for.
    pub fn new(request: &Request, make: impl Fn([i64; 1]) -> Result<Tensor>) -> Result<Self> {
        Self::with_status(request, &make, &make)
    }

    /// The same, but the status comes from `make_status`.
    pub fn with_status(
        request: &Request,
        make: impl Fn([i64; 1]) -> Result<Tensor>,
        make_status: impl FnOnce([i64; 1]) -> Result<Tensor>,
    ) -> Result<Self> {
        let rows = match request.format {
            Format::Sorted => Some(make([request.rows() as i64 + 1])?),
            Format::Matrix => Some(make([request.atoms as i64])?),
            Format::Unordered | Format::Bins => None,
        };
        Ok(Self { status: with_counted_writes(|| make_status([Report::WORDS]))?, rows })
    }
}
