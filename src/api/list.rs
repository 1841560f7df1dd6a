//! A neighbour list for loops.

use super::pairs::NeighborPairs;
use crate::base::{Error, Result};
use crate::engine::List;
use crate::layout::Outputs;
use crate::request::{Options, Request, System};

/// A search to repeat, with the speed of a fixed capacity and no number to guess.
///
/// The first call waits, to count the pairs. Later calls never do: the capacity keeps headroom
/// and grows ahead of need, from the counts of finished calls and the number of atoms. A sudden
/// jump still gives [`Error::TooManyPairs`], by which time the list has grown.
///
/// ```
/// use tch::{Kind, Tensor};
/// use tch_neighbors::{Error, NeighborList, Options, System};
///
/// let mut list = NeighborList::new(Options::new(3.0));
/// for side in [30.0, 20.0, 5.0] {
///     let positions = Tensor::rand([200, 3], tch::kind::FLOAT_CPU) * side;
///     let energy = list.run(&System::new(&positions), |outputs| {
///         Ok::<_, Error>((&outputs.distances - 3.0).square().sum(Kind::Float))
///     })?;
///     assert!(energy.double_value(&[]).is_finite());
/// }
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct NeighborList {
    options: Options,
    state: List,
}

impl NeighborList {
    /// A capacity in `options` is the one to start with, and spares the first call its wait.
    pub fn new(options: Options) -> Self {
        Self::starting(options, List::new())
    }

    fn starting(options: Options, state: List) -> Self {
        if let Some(capacity) = options.capacity {
            state.planner(|planner| planner.start_with(capacity));
        }
        Self { options, state }
    }

    /// Keeps the pairs within `cutoff + skin` as candidates, and only sifts those until an atom has
    /// strayed by half the skin or the cell has changed too much. The device decides, so nothing
    /// waits, and the list is always that of a fresh sorted search.
    pub fn with_skin(options: Options, skin: f64) -> Result<Self> {
        Ok(Self::starting(options, List::with_skin(skin)?))
    }

    /// How often the list has been searched for anew. With a skin, this waits for its queued calls.
    pub fn rebuilds(&self) -> Result<usize> {
        self.state.rebuilds()
    }

    /// Searches, into fresh padded tensors.
    ///
    /// # Errors
    /// A wrong argument, or the error of an earlier call that nobody has read.
    pub fn compute(&mut self, system: &System) -> Result<NeighborPairs> {
        let mut request = Request::new(system, &self.options)?;
        let found = self.state.search(&mut request)?;
        NeighborPairs::finish(system, &request, found)
    }

    /// Queues `step` behind the search and only then checks it; on overflow, grows and repeats
    /// both. A step that is repeated has seen NaN, so it should change nothing outside itself.
    pub fn run<T, E: From<Error>>(
        &mut self,
        system: &System,
        mut step: impl FnMut(&Outputs) -> Result<T, E>,
    ) -> Result<T, E> {
        loop {
            let (outputs, status) = self.compute(system)?.defer_all();
            let result = step(&outputs);
            match status.check() {
                Ok(()) => return result,
                Err(Error::TooManyPairs { .. }) if self.state.may_grow() => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Waits for the calls still in flight, and returns an error that nobody has read.
    pub fn check(&mut self) -> Result<()> {
        self.state.planner(|planner| planner.finish())
    }

    /// The slots of the next call, if the number of atoms stays the same. `None` before the first.
    pub fn capacity(&self) -> Option<usize> {
        self.state.planner(|planner| planner.capacity())
    }

    /// Makes room for `pairs` pairs and headroom, even when frozen.
    pub fn reserve(&mut self, pairs: usize) {
        self.state.planner(|planner| planner.reserve(pairs));
    }

    /// Stops the capacity from growing by itself, so that shapes match those of a captured graph.
    pub fn freeze(&mut self) {
        self.state.planner(|planner| planner.set_frozen(true));
    }

    /// Lets the capacity grow again.
    pub fn unfreeze(&mut self) {
        self.state.planner(|planner| planner.set_frozen(false));
    }
}
