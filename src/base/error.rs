//! Everything that can go wrong.

use super::gpu_problem::GpuProblem;
use super::limits::Limit;

/// The result of any fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A wrong argument, a fault in the data, or a failure of the machine. `docs/errors.md` gives the
/// fix for each.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument has the wrong shape, device or value.
    #[error("{argument}: expected {expected}, got {got}")]
    InvalidArgument {
        /// The argument's name.
        argument: &'static str,
        /// What would have been accepted.
        expected: String,
        /// What came.
        got: String,
    },
    /// An argument has the wrong dtype.
    #[error("{argument}: expected {expected}, got {got}")]
    InvalidDtype {
        /// The argument's name.
        argument: &'static str,
        /// The dtypes that are accepted.
        expected: &'static str,
        /// The dtype that came.
        got: String,
    },
    /// The pairs do not fit the capacity.
    #[error("too many pairs: required {required}, capacity {capacity}; repeat with more capacity")]
    TooManyPairs {
        /// The exact number of pairs; for a captured call, the most that any replay found.
        required: usize,
        /// The slots there were.
        capacity: usize,
    },
    /// An atom has more neighbours than the matrix is wide.
    #[error(
        "too many neighbours, first at atom {atom}: required {required}, width {width}; repeat \
         with a wider matrix"
    )]
    TooManyNeighbors {
        /// The first atom that does not fit.
        atom: usize,
        /// The width at which every atom fits.
        required: usize,
        /// The width there was.
        width: usize,
    },
    /// The triplets do not fit their capacity.
    #[error(
        "too many triplets: required {required}, capacity {capacity}; repeat with more capacity"
    )]
    TooManyTriplets {
        /// The exact number of triplets; for a captured call, the most that any replay found.
        required: usize,
        /// The slots there were.
        capacity: usize,
    },
    /// A coordinate is NaN or infinite.
    #[error("the position of atom {atom} is not finite")]
    NonFinitePosition {
        /// The first such atom.
        atom: usize,
    },
    /// The periodic rows of a cell are not finite, or are zero or linearly dependent.
    #[error("the cell of system {system} has a periodic row that is not finite, zero or dependent")]
    InvalidCell {
        /// The first such system; 0 when one cell and pbc serve all.
        system: usize,
    },
    /// A batch index is negative, below the one before it, or has no row in `cell` or `pbc`.
    #[error(
        "the batch index of atom {atom} is negative, below the one before it, or past the last \
         row of cell or pbc"
    )]
    InvalidBatch {
        /// The first such atom.
        atom: usize,
    },
    /// An entry of `type_cutoffs` is NaN, negative or above the cutoff, or in a half list unlike
    /// its mirror image.
    #[error(
        "type_cutoffs[{row}][{column}] is not between 0 and the cutoff, or the table is not \
         symmetric, as a half list needs"
    )]
    InvalidTypeCutoffs {
        /// The row of the first such entry.
        row: usize,
        /// Its column.
        column: usize,
    },
    /// An atom's type has no row in `type_cutoffs`.
    #[error("the type of atom {atom} has no row in type_cutoffs")]
    InvalidType {
        /// The first such atom.
        atom: usize,
    },
    /// An exclusion names an atom that does not exist.
    #[error("exclusion {index} names an atom that does not exist")]
    InvalidExclusion {
        /// The first such column of `exclusions`.
        index: usize,
    },
    /// A radius is negative or not finite.
    #[error("the radius of atom {atom} is negative or not finite")]
    InvalidRadius {
        /// The first such atom.
        atom: usize,
    },
    /// As [`InvalidBatch`](Self::InvalidBatch), for the queries of a search between two sets.
    #[error(
        "the batch index of query {query} is negative, below the one before it, or past the last \
         row of cell or pbc"
    )]
    InvalidQueryBatch {
        /// The first such query.
        query: usize,
    },
    /// A coordinate of a query is NaN or infinite.
    #[error("the position of query {query} is not finite")]
    NonFiniteQuery {
        /// The first such query.
        query: usize,
    },
    /// The input is past one of the stated limits.
    #[error("limit exceeded: {limit}")]
    LimitExceeded {
        /// Which limit, and where.
        limit: Limit,
    },
    /// The outputs or the scratch space do not fit in memory.
    #[error("out of memory: {detail}")]
    OutOfMemory {
        /// What did not fit.
        detail: String,
    },
    /// The call would have to wait for the GPU, which graph capture forbids.
    #[error(
        "a list of unknown size cannot be captured in a CUDA graph: give a capacity, or call the \
         NeighborList once before capturing"
    )]
    SizeUnknownInCapture,
    /// The call was captured in a graph that has not run yet.
    #[error("the status is pending: its CUDA graph has not been replayed yet")]
    NotReplayed,
    /// An AOTInductor package cannot be loaded.
    #[error("cannot load {}: {reason}", path.display())]
    InvalidPackage {
        /// The file.
        path: std::path::PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// CUDA was asked for and cannot be used.
    #[error("CUDA is unavailable: {problem}")]
    CudaUnavailable {
        /// The cause; it prints with its fix.
        problem: GpuProblem,
    },
    /// The CUDA driver or runtime refused a call.
    #[error("CUDA error {code}: {message}")]
    Cuda {
        /// CUDA's own error number.
        code: i32,
        /// CUDA's own description.
        message: String,
    },
    /// libtorch raised an exception.
    #[error("torch: {message}")]
    Torch {
        /// The exception's text.
        message: String,
    },
}

impl Error {
    pub(crate) fn argument(
        argument: &'static str,
        expected: impl ToString,
        got: impl ToString,
    ) -> Self {
        Self::InvalidArgument { argument, expected: expected.to_string(), got: got.to_string() }
    }

    /// tch keeps only an exception's text, and the CPU's allocator has no exception class anyway.
    pub(crate) fn from_torch(message: &str) -> Self {
        let message = message.split("\nException raised from").next().unwrap_or(message).to_owned();
        if message.contains("out of memory") || message.contains("can't allocate memory") {
            Self::OutOfMemory { detail: message }
        } else {
            Self::Torch { message }
        }
    }
}

impl From<Limit> for Error {
    fn from(limit: Limit) -> Self {
        Self::LimitExceeded { limit }
    }
}

impl From<GpuProblem> for Error {
    fn from(problem: GpuProblem) -> Self {
        Self::CudaUnavailable { problem }
    }
}

impl From<tch::TchError> for Error {
    fn from(error: tch::TchError) -> Self {
        match error {
            tch::TchError::Torch(message) => Self::from_torch(&message),
            other => Self::Torch { message: other.to_string() },
        }
    }
}

impl From<std::collections::TryReserveError> for Error {
    fn from(error: std::collections::TryReserveError) -> Self {
        Self::OutOfMemory { detail: error.to_string() }
    }
}
