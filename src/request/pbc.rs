//! Periodicity, in each form that a caller may give it.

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

impl<'a> Pbc<'a> {
    pub(crate) fn tensor(self) -> Option<&'a Tensor> {
        if let Self::Tensor(tensor) = self { Some(tensor) } else { None }
    }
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
