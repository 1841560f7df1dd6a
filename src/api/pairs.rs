//! The search as Rust callers meet it.

use tch::Tensor;

use super::guarded::Guarded;
use crate::base::Result;
use crate::layout::Outputs;
use crate::request::{Indices, Options, Queries, Request, System};
use crate::status::NeighborStatus;
use crate::{engine, operators};

/// Finds every pair `(i, j, S)` whose `delta = r[j] - r[i] + S @ cell` is shorter than the cutoff.
///
/// Deltas and distances are differentiable, any number of times, in the positions and the cell.
/// The pairs come system by system, in the same order on every run.
///
/// ```
/// use tch::Tensor;
/// use tch_neighbors::{Options, System, neighbor_pairs};
///
/// let positions = Tensor::from_slice2(&[[0.5f32, 0.0, 0.0], [9.5, 0.0, 0.0]]);
/// let cell = Tensor::eye(3, tch::kind::FLOAT_CPU) * 10.0;
/// let list = neighbor_pairs(&System::new(&positions).cell(&cell), &Options::new(2.0))?;
/// let (pairs, _deltas, distances) = list.tensors()?;
/// assert_eq!((pairs.size(), distances.double_value(&[0])), (vec![2, 1], 1.0));
/// # Ok::<(), tch_neighbors::Error>(())
/// ```
///
/// # Errors
/// A wrong argument. Without a capacity the call waits for the count, and so also returns any
/// fault in the data; with one, those come from the first access to the result.
pub fn neighbor_pairs(system: &System, options: &Options) -> Result<NeighborPairs> {
    let request = Request::new(system, options)?;
    NeighborPairs::finish(system, &request, engine::search(&request)?)
}

/// Finds every pair of a query `i` and a point `j` whose `delta = points[j] - queries[i] + S @ cell`
/// is shorter than the cutoff, also where `i == j` or the distance is zero.
///
/// The list has a row for each query, and is differentiable in both sets and the cell.
///
/// ```
/// use tch::Tensor;
/// use tch_neighbors::{Options, Queries, System, cross_pairs};
///
/// let points = Tensor::from_slice2(&[[0.0, 0.0, 0.0], [500.0, 0.0, 0.0]]);
/// let probe = Tensor::from_slice2(&[[400.0, 0.0, 0.0]]);
/// let nearest = Options::new(f64::INFINITY).max_neighbors(1);
/// let list = cross_pairs(&Queries::new(&probe), &System::new(&points), &nearest)?;
/// let (pairs, _deltas, distances) = list.tensors()?;
/// assert_eq!((pairs.int64_value(&[1, 0]), distances.double_value(&[0])), (1, 100.0));
/// # Ok::<(), tch_neighbors::Error>(())
/// ```
///
/// # Errors
/// As for [`neighbor_pairs`]. Options that speak of the atoms of one set, such as `self_pairs` or
/// `types`, are wrong arguments.
pub fn cross_pairs(queries: &Queries, points: &System, options: &Options) -> Result<NeighborPairs> {
    let request = Request::for_two_sets(queries, points, options)?;
    let found = engine::search(&request)?;
    NeighborPairs::finish_from(Some(queries), points, &request, found)
}

/// The result of [`neighbor_pairs`].
pub type NeighborPairs = Guarded<Outputs>;

impl NeighborPairs {
    pub(crate) fn finish(
        system: &System,
        request: &Request,
        found: (Outputs, NeighborStatus),
    ) -> Result<Self> {
        Self::finish_from(None, system, request, found)
    }

    fn finish_from(
        queries: Option<&Queries>,
        system: &System,
        request: &Request,
        (mut outputs, status): (Outputs, NeighborStatus),
    ) -> Result<Self> {
        let for_queries = request.queries.as_ref().is_some_and(|queries| queries.wants_gradient);
        if request.positions_want_gradient || request.cell_wants_gradient || for_queries {
            let Outputs { pairs, deltas, distances, status, shifts, .. } = &outputs;
            let indices = Indices { pairs, shifts: shifts.as_ref(), batch: system.batch };
            operators::attach_from(queries, system, indices, (deltas, distances), Some(status))?;
        }
        outputs.keep_only_asked(request);
        Ok(Self::new(outputs, status))
    }

    /// `(pairs, deltas, distances)`, of shapes `[2, P]`, `[P, 3]` and `[P]`.
    pub fn tensors(&self) -> Result<(Tensor, Tensor, Tensor)> {
        let Outputs { pairs, deltas, distances, .. } = self.outputs()?;
        Ok((pairs.shallow_clone(), deltas.shallow_clone(), distances.shallow_clone()))
    }

    /// `[P, 3]` int32, if the options asked for shifts.
    pub fn shifts(&self) -> Result<Option<Tensor>> {
        Ok(self.outputs()?.shifts.as_ref().map(Tensor::shallow_clone))
    }

    /// See [`Outputs::count`].
    pub fn count(&self) -> Result<Tensor> {
        self.outputs()?.count()
    }

    /// See [`Outputs::mask`].
    pub fn mask(&self) -> Result<Tensor> {
        self.outputs()?.mask()
    }

    /// `[atoms + 1]` int64, if the options asked for a sorted list.
    pub fn offsets(&self) -> Result<Option<Tensor>> {
        Ok(self.outputs()?.offsets.as_ref().map(Tensor::shallow_clone))
    }

    /// See [`Outputs::reverse`].
    pub fn reverse(&self) -> Result<Tensor> {
        self.outputs()?.reverse()
    }

    /// See [`Outputs::system_offsets`].
    pub fn system_offsets(&self, systems: usize) -> Result<Tensor> {
        self.outputs()?.system_offsets(systems)
    }

    /// The three tensors without waiting, and the status that the caller must now check.
    pub fn defer(self) -> ((Tensor, Tensor, Tensor), NeighborStatus) {
        let (Outputs { pairs, deltas, distances, .. }, status) = self.defer_all();
        ((pairs, deltas, distances), status)
    }
}

impl Outputs {
    /// `[systems + 1]` int64: system `s` has the slots `offsets[s]..offsets[s + 1]`. Never waits.
    ///
    /// The last entry is the count, so padding is in no system, and systems past `systems` join
    /// the last. After a failed search the first system has every slot. The search's batch is
    /// read again, and must not have been changed in place.
    ///
    /// # Errors
    /// `systems` is above 100,000,000, or it is zero although there are slots.
    pub fn system_offsets(&self, systems: usize) -> Result<Tensor> {
        engine::system_offsets(&self.pairs, &self.status, self.batch.as_ref(), systems)
    }

    /// `[P]` int64: the slot of each pair's mirror image. A padding slot is its own.
    ///
    /// # Errors
    /// The list is not full and sorted, or may lack mirror images: it has `centers`, two sets,
    /// asymmetric `type_cutoffs`, or `max_neighbors` and is not made symmetric.
    pub fn reverse(&self) -> Result<Tensor> {
        match self.no_reverse {
            Some(obstacle) => Err(engine::no_reverse(obstacle)),
            None => engine::reverse_slots(&self.pairs, &self.status, self.type_cutoffs.as_ref()),
        }
    }
}
