//! The one option that the kernels take as an enum.

/// How a GPU finds the pairs. The result is the same; the choice is there for tests and timing.
#[repr(u8)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Algorithm {
    /// The faster one for the input's shape.
    #[default]
    Auto,
    /// Search every system as a large one: with bins, as the CPU does in any case.
    CellList,
    /// Try every pair of atoms in each system of at most 2,000, unless it has very many images or
    /// `max_neighbors`.
    AllPairs,
}
