//! A finished list as the argument of `within` or `triplets`. Its values may be anything.

use tch::{Kind, Tensor};

use super::argument::Argument;
use super::found::FoundPairs;
use crate::base::limits::{CUTOFFS, MAX_ATOMS, MAX_PAIRS};
use crate::base::{Error, Limit, Result};

/// A list's tensors as they came.
#[derive(Clone, Copy)]
pub(crate) struct ListTensors<'a> {
    pub pairs: &'a Tensor,
    pub deltas: &'a Tensor,
    pub distances: &'a Tensor,
    pub status: &'a Tensor,
    pub shifts: Option<&'a Tensor>,
    pub offsets: Option<&'a Tensor>,
    /// How many there are for `i` and for `j` to index.
    pub ends: [usize; 2],
}

/// Every tensor is contiguous, beside the pairs, and of the shape that a search gives it.
pub(crate) struct Within {
    pub list: FoundPairs,
    pub deltas: Tensor,
    pub distances: Tensor,
    pub shifts: Option<Tensor>,
    pub offsets: Option<Tensor>,
    pub ends: [usize; 2],
    pub kind: Kind,
    pub cutoff: f64,
    pub capacity: Option<usize>,
    /// Whether to say which of the list's slots each one came from.
    pub wants_origins: bool,
}

impl Within {
    pub fn new(given: ListTensors, cutoff: f64, capacity: Option<usize>) -> Result<Self> {
        if !CUTOFFS.contains(&cutoff) {
            let expected = format!("a number from {:e} to the list's cutoff", CUTOFFS.start());
            return Err(Error::argument("cutoff", expected, format!("{cutoff:?}")));
        }
        if given.ends.iter().any(|&end| end > MAX_ATOMS) {
            return Err(Limit::Atoms.into());
        }
        let list = bounded(FoundPairs::new(given.pairs, given.status)?)?;
        let (device, slots, rows) = (list.device, list.slots as i64, given.ends[0] as i64);
        if slots > 0 && given.ends.contains(&0) {
            return Err(Error::argument("positions", "one or more, since the list has slots", 0));
        }
        let deltas = Argument::new("deltas", given.deltas)?;
        let distances = Argument::new("distances", given.distances)?;
        let kind = deltas.float_kind().and(distances.float_kind())?;
        let integers = |name, tensor, shape: &[i64], kind| {
            let argument = Argument::new(name, tensor)?;
            argument.index_kind().and_then(|_| argument.beside(device, shape, kind))
        };
        let shifts = given.shifts.map(|rows| integers("shifts", rows, &[slots, 3], Kind::Int));
        let offsets = given.offsets.map(|all| integers("offsets", all, &[rows + 1], Kind::Int64));
        Ok(Self {
            deltas: deltas.beside(device, &[slots, 3], kind)?,
            distances: distances.beside(device, &[slots], kind)?,
            shifts: shifts.transpose()?,
            offsets: offsets.transpose()?,
            ends: given.ends,
            capacity: usable(capacity, !given.ends.contains(&0))?,
            wants_origins: deltas.wants_gradient() || distances.wants_gradient(),
            list,
            kind,
            cutoff,
        })
    }
}

/// The arguments of `triplets`.
pub(crate) struct SortedRows {
    pub list: FoundPairs,
    /// `[atoms + 1]` int64, contiguous and beside the pairs.
    pub offsets: Tensor,
    pub atoms: usize,
    pub capacity: Option<usize>,
}

impl SortedRows {
    pub fn new(list: FoundPairs, offsets: &Tensor, capacity: Option<usize>) -> Result<Self> {
        let (list, offsets) = (bounded(list)?, Argument::new("offsets", offsets)?);
        let &[entries @ 1..=i64::MAX] = offsets.shape() else {
            return Err(offsets.wrong_shape("[atoms + 1]"));
        };
        let atoms = entries as usize - 1;
        if atoms > MAX_ATOMS {
            return Err(Limit::Atoms.into());
        }
        Ok(Self {
            offsets: offsets.per_atom(Kind::Int64, entries, list.device)?,
            capacity: usable(capacity, list.slots > 0)?,
            list,
            atoms,
        })
    }
}

fn bounded(list: FoundPairs) -> Result<FoundPairs> {
    if list.slots > MAX_PAIRS { Err(Limit::Pairs.into()) } else { Ok(list) }
}

/// Padding needs something to point at, so without that there are no slots either.
fn usable(capacity: Option<usize>, can_pad: bool) -> Result<Option<usize>> {
    match capacity {
        Some(more) if more > MAX_PAIRS => {
            Err(Error::argument("capacity", format!("0 to {MAX_PAIRS}"), more))
        }
        _ => Ok(capacity.map(|capacity| if can_pad { capacity } else { 0 })),
    }
}
