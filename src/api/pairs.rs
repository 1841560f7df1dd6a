//! The search as Rust callers meet it.

use tch::Tensor;

use super::guarded::Guarded;
use crate::base::{Error, Result};
use crate::layout::Outputs;
use crate::request::{Indices, Options, Request, System};
use crate::status::NeighborStatus;
use crate::{engine, operators};

/// Finds every pair `(i, j, S)` whose `delta = r[j] - r[i] + S @ cell` is shorter than the cutoff.
///
/// Deltas and distances are differentiable, any number of times, in the positions and the cell.
/// The pairs come system by system, in the same order on every run: see [`Options::repeatable`].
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

/// The result of [`neighbor_pairs`].
pub type NeighborPairs = Guarded<Outputs>;

impl NeighborPairs {
    pub(crate) fn finish(
        system: &System,
        request: &Request,
        (mut outputs, status): (Outputs, NeighborStatus),
    ) -> Result<Self> {
        if request.positions_want_gradient || request.cell_wants_gradient {
            let Outputs { pairs, deltas, distances, status, shifts, .. } = &outputs;
            let indices = Indices { pairs, shifts: shifts.as_ref(), batch: system.batch };
            operators::attach(system, indices, (deltas, distances), Some(status))?;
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
    /// The list is neither repeatable nor sorted, `systems` is above 100,000,000, or it is zero
    /// although there are slots.
    pub fn system_offsets(&self, systems: usize) -> Result<Tensor> {
        if !self.is_grouped {
            let expected = "a list that is grouped by system";
            let got = "one that is neither repeatable nor sorted";
            return Err(Error::argument("system_offsets", expected, got));
        }
        engine::system_offsets(&self.pairs, &self.status, self.batch.as_ref(), systems)
    }

    /// `[P]` int64: the slot of each pair's mirror image. A padding slot is its own.
    ///
    /// # Errors
    /// The list is not full and sorted, or `max_neighbors` or `centers` has left mirror images out.
    pub fn reverse(&self) -> Result<Tensor> {
        match self.no_reverse {
            Some(obstacle) => {
                let expected = "a full, sorted list that has every pair's mirror image";
                Err(Error::argument("reverse", expected, obstacle))
            }
            None => engine::reverse_slots(&self.pairs, &self.status),
        }
    }
}
