//! The stated limits, on both devices.

pub(crate) const MAX_ATOMS: usize = 100_000_000;
pub(crate) const MAX_PAIRS: usize = 4_294_967_296;
/// Pairs within the cutoff, in both directions, that a selection may look at.
pub(crate) const MAX_EXAMINED: usize = 2 * MAX_PAIRS;
pub(crate) const MAX_NEIGHBORS: usize = 4096;
pub(crate) const MAX_TYPES: i64 = 4096;
pub(crate) const MAX_EXCLUSIONS: i64 = 1_000_000_000;
pub(crate) const MAX_IMAGES: f64 = (1 << 21) as f64;
pub(crate) const MAX_IMAGE_SHIFT: f64 = 32_768.0;
pub(crate) const MAX_CELLS_AWAY: f64 = 500_000.0;
/// In cutoffs.
pub(crate) const MAX_CELL_LENGTH: f64 = 1e60;
/// Keeps the square of the cutoff a normal float32.
pub(crate) const CUTOFFS: std::ops::RangeInclusive<f64> = 1e-15..=1e15;

/// A stated limit that an input has passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Limit {
    /// More than 100,000,000 atoms or systems.
    #[error("more than {MAX_ATOMS} atoms or systems")]
    Atoms,
    /// More than 2³² pairs.
    #[error("more than {MAX_PAIRS} pairs; is the cutoff in the units of the positions?")]
    Pairs,
    /// The cutoff spans more than 2²¹ periodic images, or 32,768 along one axis.
    #[error(
        "the cutoff spans too many periodic images of the cell of system {system} (at most \
         {MAX_IMAGES}, and {MAX_IMAGE_SHIFT} each way along one axis); is the cell very thin?"
    )]
    Images {
        /// The first such system.
        system: usize,
    },
    /// A neighbouring image lies more than 32,768 lattice vectors away.
    #[error(
        "the cell of system {system} is so skewed that a neighbouring image is more than \
         {MAX_IMAGE_SHIFT} lattice vectors away"
    )]
    Skew {
        /// The first such system.
        system: usize,
    },
    /// A periodic lattice vector is longer than 10⁶⁰ cutoffs.
    #[error("the cell of system {system} is longer than {MAX_CELL_LENGTH:e} cutoffs")]
    CellLength {
        /// The first such system.
        system: usize,
    },
    /// An atom lies more than 500,000 cells from the origin along a periodic axis.
    #[error(
        "atom {atom} is at a distance of more than {MAX_CELLS_AWAY} periodic cells from the origin"
    )]
    DistanceFromCell {
        /// The first such atom.
        atom: usize,
    },
    /// The same for a query of a search between two sets.
    #[error(
        "query {query} is at a distance of more than {MAX_CELLS_AWAY} periodic cells from the origin"
    )]
    QueryDistanceFromCell {
        /// The first such query.
        query: usize,
    },
}
