//! The one option that the kernels take as an enum.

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
