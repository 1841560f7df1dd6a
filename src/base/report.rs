//! The outcome of a search as plain integers, the form in which it leaves a device.

use super::error::{Error, Result};
use super::limits::{Limit, MAX_PAIRS};

/// The faults of the input are in order of precedence, and all come before the three that only
/// counting finds. Stored statuses hold these numbers, so a new kind goes last.
#[repr(i64)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum FaultKind {
    InvalidBatch = 1,
    InvalidCell,
    CellTooLarge,
    TooManyImages,
    CellTooSkewed,
    NonFinitePosition,
    AtomTooFar,
    InvalidTypeCutoffs,
    InvalidType,
    CountStopped,
    TooManyPairs,
    TooManyNeighbors,
    InvalidExclusion,
    InvalidRadius,
    InvalidQueryBatch,
    NonFiniteQuery,
    QueryTooFar,
    TooManyTriplets,
}

/// A kind and an index in one integer, so that the least of several faults is the one to report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Fault(i64);

impl FaultKind {
    pub fn at(self, index: usize) -> Fault {
        Fault((self as i64) << 32 | index as i64)
    }
}

/// The contents of a status tensor. A matrix has its width in place of a capacity.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Report {
    pub fault: i64,
    pub required: i64,
    pub capacity: i64,
    pub count: i64,
}

impl Report {
    pub const WORDS: i64 = 4;
    pub const REQUIRED_WORD: i64 = 1;
    pub const COUNT_WORD: i64 = 3;

    /// A failed call counts every slot, so that whatever reads "the first `count`" meets NaN.
    pub fn new(found: Result<usize, Fault>, capacity: usize, truncate: bool) -> Self {
        let (fault, required) = match found {
            Err(fault) => (fault.0, 0),
            Ok(found) if found > capacity && !truncate => (FaultKind::TooManyPairs.at(0).0, found),
            Ok(found) => (0, found),
        };
        let count = if fault == 0 { required.min(capacity) } else { capacity };
        Self { fault, required: required as i64, capacity: capacity as i64, count: count as i64 }
    }

    /// `lengths` are those of the rows. A matrix counts every slot, since its padding is not last.
    pub fn of_matrix(lengths: Result<&[usize], Fault>, width: usize, atoms: usize) -> Self {
        let fault = lengths.map_or_else(Some, |lengths| {
            lengths.iter().position(|&n| n > width).map(|atom| FaultKind::TooManyNeighbors.at(atom))
        });
        let required =
            lengths.ok().and_then(|lengths| lengths.iter().max()).map_or(0, |&n| n as i64);
        let (capacity, count) = (width as i64, (width * atoms) as i64);
        Self { fault: fault.map_or(0, |fault| fault.0), required, capacity, count }
    }

    /// The pairs of a list with so many slots, whatever this holds. A failed list has none.
    pub fn sound_slots(self, slots: usize) -> usize {
        if self.fault == 0 { self.count.clamp(0, slots as i64) as usize } else { 0 }
    }

    /// Of a list that follows from this one's, which passes its fault on.
    pub fn derived(self, found: usize, capacity: Option<usize>, overflow: FaultKind) -> Self {
        let (required, capacity) = (found as i64, capacity.unwrap_or(found) as i64);
        match self.fault {
            0 if required <= capacity => Self { fault: 0, required, capacity, count: required },
            0 => Self { fault: overflow.at(0).0, required, capacity, count: capacity },
            _ => Self { count: capacity, ..self },
        }
    }

    pub fn words(self) -> [i64; 4] {
        [self.fault, self.required, self.capacity, self.count]
    }

    pub fn is(self, kind: FaultKind) -> bool {
        self.fault >> 32 == kind as i64
    }

    /// The number of pairs, or the fault.
    pub fn outcome(self) -> Result<usize> {
        let index = self.fault as u32 as usize;
        let (required, capacity) = (self.required as usize, self.capacity as usize);
        Err(match self {
            Self { fault: 0, .. } => return Ok(required),
            _ if self.is(FaultKind::InvalidBatch) => Error::InvalidBatch { atom: index },
            _ if self.is(FaultKind::InvalidCell) => Error::InvalidCell { system: index },
            _ if self.is(FaultKind::CellTooLarge) => Limit::CellLength { system: index }.into(),
            _ if self.is(FaultKind::TooManyImages) => Limit::Images { system: index }.into(),
            _ if self.is(FaultKind::CellTooSkewed) => Limit::Skew { system: index }.into(),
            _ if self.is(FaultKind::NonFinitePosition) => Error::NonFinitePosition { atom: index },
            _ if self.is(FaultKind::AtomTooFar) => Limit::DistanceFromCell { atom: index }.into(),
            _ if self.is(FaultKind::CountStopped) => Limit::Pairs.into(),
            _ if self.is(FaultKind::TooManyPairs) => Error::TooManyPairs { required, capacity },
            _ if self.is(FaultKind::InvalidTypeCutoffs) => {
                Error::InvalidTypeCutoffs { row: index >> 16, column: index & 0xffff }
            }
            _ if self.is(FaultKind::InvalidType) => Error::InvalidType { atom: index },
            _ if self.is(FaultKind::TooManyNeighbors) => {
                Error::TooManyNeighbors { atom: index, required, width: capacity }
            }
            _ if self.is(FaultKind::InvalidExclusion) => Error::InvalidExclusion { index },
            _ if self.is(FaultKind::InvalidRadius) => Error::InvalidRadius { atom: index },
            _ if self.is(FaultKind::InvalidQueryBatch) => Error::InvalidQueryBatch { query: index },
            _ if self.is(FaultKind::NonFiniteQuery) => Error::NonFiniteQuery { query: index },
            _ if self.is(FaultKind::QueryTooFar) => {
                Limit::QueryDistanceFromCell { query: index }.into()
            }
            _ if self.is(FaultKind::TooManyTriplets) => {
                Error::TooManyTriplets { required, capacity }
            }
            _ => Error::argument("status", "the status of a search", format!("{:?}", self.words())),
        })
    }

    /// The outcome of a count that was told to stop at `room` pairs, because no more would fit.
    /// A count that another limit stopped has a non-zero index.
    pub fn outcome_within(self, room: usize) -> Result<usize> {
        if self.fault == FaultKind::CountStopped.at(0).0 && room < MAX_PAIRS {
            let detail =
                format!("the list has more than {room} pairs, which is all that would fit");
            return Err(Error::OutOfMemory { detail });
        }
        self.outcome()
    }
}
