//! The arguments of the derivatives, checked once and in the form that both backends read.
//!
//! `ffi/derivatives.rs` states the formulas.

use tch::{Kind, Tensor};

use super::argument::Argument;
use super::given::{GivenPairs, Indices};
use crate::base::limits::MAX_ATOMS;
use crate::base::{Error, Report, Result};

/// The point at which a derivative is taken, as it came.
#[derive(Clone, Copy)]
pub(crate) struct Point<'a> {
    pub indices: Indices<'a>,
    pub deltas: &'a Tensor,
    pub distances: &'a Tensor,
    /// Empty for a list that no search of ours made.
    pub status: &'a Tensor,
    pub atoms: i64,
}

/// A list with its vectors. It has shifts if it has cells, and no shifts or batch if it has none.
pub(crate) struct MeasuredPairs {
    pub list: GivenPairs,
    pub deltas: Tensor,
    pub distances: Tensor,
    pub status: Option<Tensor>,
}

impl MeasuredPairs {
    fn new(point: Point, cells: i64) -> Result<Self> {
        for (name, count) in [("atoms", point.atoms), ("cells", cells)] {
            if !(0..=MAX_ATOMS as i64).contains(&count) {
                return Err(Error::argument(name, format!("0 to {MAX_ATOMS}"), count));
            }
        }
        let indices = match (cells, point.indices.shifts) {
            (0, _) => Indices { shifts: None, batch: None, ..point.indices },
            (_, Some(_)) => point.indices,
            _ => return Err(Error::argument("shifts", "shifts, for the cell's gradient", "none")),
        };
        let distances = Argument::new("distances", point.distances)?;
        let list = GivenPairs::new(indices, &distances, point.atoms, cells)?;
        let slots = list.slots as i64;
        let status = match Argument::new("status", point.status)?.shape() {
            [0] => None,
            _ => Some(Argument::status(point.status)?),
        };
        let words = |status: Argument| status.beside(list.device, &[Report::WORDS], Kind::Int64);
        Ok(Self {
            deltas: list.floats("deltas", point.deltas, &[slots, 3])?,
            distances: distances.beside(list.device, &[slots], list.kind)?,
            status: status.map(words).transpose()?,
            list,
        })
    }

    fn floats(
        &self,
        name: &'static str,
        tensor: Option<&Tensor>,
        shape: &[i64],
    ) -> Result<Option<Tensor>> {
        tensor.map(|tensor| self.list.floats(name, tensor, shape)).transpose()
    }
}

/// The first backward: the gradients that have reached a list's deltas and distances.
pub(crate) struct Pullback {
    pub at: MeasuredPairs,
    pub grad_deltas: Option<Tensor>,
    pub grad_distances: Option<Tensor>,
}

impl Pullback {
    /// `cells` is how many want a gradient.
    pub fn new(
        point: Point,
        cells: i64,
        [deltas, distances]: [Option<&Tensor>; 2],
    ) -> Result<Self> {
        let at = MeasuredPairs::new(point, cells)?;
        let slots = at.list.slots as i64;
        Ok(Self {
            grad_deltas: at.floats("grad_deltas", deltas, &[slots, 3])?,
            grad_distances: at.floats("grad_distances", distances, &[slots])?,
            at,
        })
    }
}

/// The forward derivative or the second backward: a motion of the atoms and the cells.
pub(crate) struct Tangents {
    pub at: MeasuredPairs,
    pub positions: Option<Tensor>,
    pub cells: Option<Tensor>,
    /// Present just when one of the last two results is wanted.
    pub grad_distances: Option<Tensor>,
    wanted: [bool; 4],
}

/// `moved`, `stretched`, `to_deltas` and `to_distances`, where wanted.
pub(crate) type TangentResults = [Option<Tensor>; 4];

impl Tangents {
    /// `wanted` has a bit for each result.
    pub fn new(
        point: Point,
        [positions, cells, grad_distances]: [Option<&Tensor>; 3],
        wanted: i64,
    ) -> Result<Self> {
        if !(1..=if grad_distances.is_some() { 15 } else { 3 }).contains(&wanted) {
            return Err(Error::argument("wanted", "1 to 3, or to 15 with grad_distances", wanted));
        }
        let table = cells.map(|cells| Argument::new("tangent_cells", cells)).transpose()?;
        let count = table.and_then(|table| table.shape().first().copied()).unwrap_or(0);
        let at = MeasuredPairs::new(point, count)?;
        let grad_distances = grad_distances.filter(|_| wanted > 3);
        Ok(Self {
            positions: at.floats("tangent_positions", positions, &[point.atoms, 3])?,
            cells: at.floats("tangent_cells", cells, &[count, 3, 3])?.filter(|_| count > 0),
            grad_distances: at.floats("grad_distances", grad_distances, &[at.list.slots as i64])?,
            wanted: [1, 2, 4, 8].map(|bit| wanted & bit != 0),
            at,
        })
    }

    /// Uninitialised.
    pub fn allocate(&self) -> Result<TangentResults> {
        let (list, vectors) = (&self.at.list, [self.at.list.slots, 3]);
        let empty = |place: usize, shape| self.wanted[place].then(|| list.empty(shape)).transpose();
        let numbers = &vectors[..1];
        Ok([empty(0, &vectors[..])?, empty(1, numbers)?, empty(2, &vectors)?, empty(3, numbers)?])
    }
}
