//! The lists that follow from a list, without another search.

use tch::Tensor;

use super::guarded::Guarded;
use super::pairs::NeighborPairs;
use crate::base::{Error, Result};
use crate::layout::{Outputs, Shorter, TripletOutputs};
use crate::request::{FoundPairs, HALF_LIST, ListTensors, SortedRows, Within};
use crate::status::NeighborStatus;
use crate::{engine, operators};

/// The result of [`NeighborPairs::triplets`].
pub type Triplets = Guarded<TripletOutputs>;

impl Triplets {
    /// See [`TripletOutputs::slots`].
    pub fn slots(&self) -> Result<Tensor> {
        Ok(self.outputs()?.slots.shallow_clone())
    }

    /// See [`TripletOutputs::count`].
    pub fn count(&self) -> Result<Tensor> {
        self.outputs()?.count()
    }

    /// See [`TripletOutputs::mask`].
    pub fn mask(&self) -> Result<Tensor> {
        self.outputs()?.mask()
    }
}

impl NeighborPairs {
    /// The list for a shorter cutoff, in the same order. Gradients flow through it to this list's
    /// deltas and distances.
    ///
    /// With a capacity it never waits, not even for this list's status: a failed list gives a
    /// failed result, with the same error.
    ///
    /// ```
    /// use tch::Tensor;
    /// use tch_neighbors::{Options, System, neighbor_pairs};
    ///
    /// let positions = Tensor::from_slice2(&[[0.0, 0.0, 0.0], [1.0, 0.0, 0.0], [4.0, 0.0, 0.0]]);
    /// let list = neighbor_pairs(&System::new(&positions), &Options::new(5.0))?;
    /// let (_pairs, _deltas, distances) = list.within(3.5, None)?.tensors()?;
    /// assert_eq!(distances.size(), [2]);
    /// # Ok::<(), tch_neighbors::Error>(())
    /// ```
    ///
    /// # Errors
    /// A cutoff above the list's. Without a capacity the call waits, and so also returns any fault.
    pub fn within(&self, cutoff: f64, capacity: Option<usize>) -> Result<NeighborPairs> {
        self.unchecked().shorten(cutoff, capacity, Some(self.status()))
    }

    /// Each two slots `a < b` that share their `i`: the angles at every atom. It waits and fails as
    /// [`within`](Self::within) does, but its own overflow is [`Error::TooManyTriplets`].
    ///
    /// # Errors
    /// The list is not full and sorted.
    pub fn triplets(&self, capacity: Option<usize>) -> Result<Triplets> {
        self.unchecked().pair_up(capacity, Some(self.status()))
    }
}

impl Outputs {
    /// See [`NeighborPairs::within`].
    pub fn within(&self, cutoff: f64, capacity: Option<usize>) -> Result<NeighborPairs> {
        self.shorten(cutoff, capacity, None)
    }

    /// See [`NeighborPairs::triplets`].
    pub fn triplets(&self, capacity: Option<usize>) -> Result<Triplets> {
        self.pair_up(capacity, None)
    }

    fn shorten(
        &self,
        cutoff: f64,
        capacity: Option<usize>,
        source: Option<&NeighborStatus>,
    ) -> Result<NeighborPairs> {
        if cutoff > self.cutoff {
            let expected = format!("at most the list's cutoff, {:?}", self.cutoff);
            return Err(Error::argument("cutoff", expected, format!("{cutoff:?}")));
        }
        let Self { pairs, deltas, distances, status, ends, .. } = self;
        let (shifts, offsets) = (self.shifts.as_ref(), self.offsets.as_ref());
        let list = ListTensors { pairs, deltas, distances, status, shifts, offsets, ends: *ends };
        let (Shorter { outputs, origins }, status) =
            engine::within(&Within::new(list, cutoff, capacity)?, source)?;
        origins.map_or(Ok(()), |origins| operators::attach_within(self, &outputs, &origins))?;
        let outputs = Self {
            no_reverse: self.no_reverse,
            type_cutoffs: self.type_cutoffs.as_ref().map(Tensor::shallow_clone),
            batch: self.batch.as_ref().map(Tensor::shallow_clone),
            ..outputs
        };
        Ok(Guarded::new(outputs, status))
    }

    fn pair_up(
        &self,
        capacity: Option<usize>,
        source: Option<&NeighborStatus>,
    ) -> Result<Triplets> {
        let refuse = |got| Error::argument("triplets", "a full, sorted list", got);
        if self.no_reverse == Some(HALF_LIST) {
            return Err(refuse(HALF_LIST));
        }
        let offsets = self.offsets.as_ref().ok_or_else(|| refuse("an unsorted list"))?;
        let job = SortedRows::new(FoundPairs::new(&self.pairs, &self.status)?, offsets, capacity)?;
        engine::triplets(&job, source).map(|(outputs, status)| Guarded::new(outputs, status))
    }
}
