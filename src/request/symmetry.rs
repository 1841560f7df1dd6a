//! The ways to make a list of nearest neighbours symmetric.

/// What becomes of a pair that only one of its two atoms keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Symmetrize {
    /// Its mirror image is added.
    Union,
    /// It is left out.
    Mutual,
}

impl Symmetrize {
    pub(crate) fn named(name: &str) -> Option<Self> {
        match name {
            "union" => Some(Self::Union),
            "mutual" => Some(Self::Mutual),
            _ => None,
        }
    }
}
