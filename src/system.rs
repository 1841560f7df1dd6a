//! The atoms to search.

use tch::Tensor;

/// Which axes are periodic. Made from a `bool`, a `[bool; 3]` or a `&Tensor`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Pbc<'a> {
    /// The same axes for every system.
    Axes([bool; 3]),
    /// A bool tensor, `[3]` or `[systems, 3]`, on the host or beside the positions.
    Tensor(&'a Tensor),
}

impl From<bool> for Pbc<'_> {
    fn from(periodic: bool) -> Self {
        Self::Axes([periodic; 3])
    }
}

impl From<[bool; 3]> for Pbc<'_> {
    fn from(axes: [bool; 3]) -> Self {
        Self::Axes(axes)
    }
}

impl<'a> From<&'a Tensor> for Pbc<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self::Tensor(tensor)
    }
}

/// Positions, with their cell and their division into systems.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct System<'a> {
    pub(crate) positions: &'a Tensor,
    pub(crate) cell: Option<&'a Tensor>,
    pub(crate) pbc: Option<Pbc<'a>>,
    pub(crate) batch: Option<&'a Tensor>,
    pub(crate) types: Option<&'a Tensor>,
    pub(crate) type_cutoffs: Option<&'a Tensor>,
    pub(crate) centers: Option<&'a Tensor>,
}

impl<'a> System<'a> {
    /// `[atoms, 3]` floats, anywhere in space, on the CPU or a CUDA device.
    pub fn new(positions: &'a Tensor) -> Self {
        Self {
            positions,
            cell: None,
            pbc: None,
            batch: None,
            types: None,
            type_cutoffs: None,
            centers: None,
        }
    }

    /// Lattice vectors as rows: `[3, 3]` for all systems, or `[systems, 3, 3]`. It may be on the
    /// host or beside the positions. Rows of non-periodic axes are ignored.
    pub fn cell(self, cell: &'a Tensor) -> Self {
        Self { cell: Some(cell), ..self }
    }

    /// Which axes are periodic. The default is all of them when there is a cell.
    pub fn pbc(self, pbc: impl Into<Pbc<'a>>) -> Self {
        Self { pbc: Some(pbc.into()), ..self }
    }

    /// Each atom's system: `[atoms]` integers, non-negative and non-decreasing, beside the
    /// positions. No pair crosses systems.
    pub fn batch(self, batch: &'a Tensor) -> Self {
        Self { batch: Some(batch), ..self }
    }

    /// Each atom's row in [`type_cutoffs`](Self::type_cutoffs): `[atoms]` integers.
    pub fn types(self, types: &'a Tensor) -> Self {
        Self { types: Some(types), ..self }
    }

    /// The cutoff for each pair of types: a symmetric `[T, T]` table with no entry above the
    /// search's cutoff, on the host or beside the positions.
    pub fn type_cutoffs(self, type_cutoffs: &'a Tensor) -> Self {
        Self { type_cutoffs: Some(type_cutoffs), ..self }
    }

    /// `[atoms]` bool: only these atoms appear as `i`, while any may be `j`. Needs a full list.
    pub fn centers(self, centers: &'a Tensor) -> Self {
        Self { centers: Some(centers), ..self }
    }
}
