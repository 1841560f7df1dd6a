//! Outputs that cannot be reached without their status.

use crate::base::Result;
use crate::status::NeighborStatus;

/// The outputs of a search, behind its status. Every access checks that: the first may wait for
/// the search, and a failure is returned by each. Only deferring goes past the check.
#[derive(Debug)]
#[must_use]
pub struct Guarded<T> {
    outputs: T,
    status: NeighborStatus,
}

impl<T> Guarded<T> {
    pub(crate) fn new(outputs: T, status: NeighborStatus) -> Self {
        Self { outputs, status }
    }

    /// For what passes a failure on by itself.
    pub(crate) fn unchecked(&self) -> &T {
        &self.outputs
    }

    /// Every output.
    pub fn outputs(&self) -> Result<&T> {
        self.status.check().map(|()| &self.outputs)
    }

    /// The status, without checking it.
    pub fn status(&self) -> &NeighborStatus {
        &self.status
    }

    /// Every output without waiting, and the status that the caller must now check.
    pub fn defer_all(self) -> (T, NeighborStatus) {
        (self.outputs, self.status)
    }
}
