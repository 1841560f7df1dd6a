//! The second set of a search between two.

use tch::{Kind, Tensor};

use super::argument::Argument;
use crate::base::{Error, Result};

/// The points from which [`cross_pairs`](crate::cross_pairs) searches.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Queries<'a> {
    pub(crate) positions: &'a Tensor,
    pub(crate) batch: Option<&'a Tensor>,
}

impl<'a> Queries<'a> {
    /// `[queries, 3]`, on the device and of the float type of the points.
    pub fn new(positions: &'a Tensor) -> Self {
        Self { positions, batch: None }
    }

    /// `[queries]`: each one's system, non-negative and non-decreasing. The default is system 0.
    pub fn batch(self, batch: &'a Tensor) -> Self {
        Self { batch: Some(batch), ..self }
    }
}

/// Contiguous, beside the points, and of their float type or int64.
pub(crate) struct CheckedQueries {
    pub positions: Tensor,
    pub batch: Option<Tensor>,
    pub count: usize,
    pub wants_gradient: bool,
}

impl CheckedQueries {
    pub(super) fn new(queries: &Queries, points: &Argument) -> Result<Self> {
        let (positions, kind) =
            (Argument::new("queries", queries.positions)?, points.float_kind()?);
        if positions.float_kind()? != kind {
            let (argument, expected) = ("queries", "the float type of the points");
            return Err(Error::InvalidDtype { argument, expected, got: positions.dtype_name() });
        }
        let &[count, 3] = positions.shape() else {
            return Err(positions.wrong_shape("[queries, 3]"));
        };
        let batch = queries.batch.map(|batch| {
            Argument::new("query_batch", batch)?.per_atom(Kind::Int64, count, points.device)
        });
        Ok(Self {
            positions: positions.beside(points.device, &[count, 3], kind)?,
            batch: batch.transpose()?,
            count: count as usize,
            wants_gradient: positions.wants_gradient(),
        })
    }
}
