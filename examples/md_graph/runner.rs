//! Runs blocks of steps. After an overflow it goes back to the last good block, and grows.

use std::fmt;

use anyhow::bail;
use tch::Device;
use tch_neighbors::{CudaGraph, Error, NeighborStatus, Result};

use crate::fluid::Fluid;

#[derive(Clone, Copy)]
pub enum Mode {
    /// One launch for a step, and one check for a block.
    Graph,
    /// One launch for each kernel, and the checks at the end of the block.
    Eager,
    /// Waits for the device and checks after every step, as a search without a status has to.
    Synchronised,
}

pub struct Runner {
    pub fluid: Fluid,
    pub capacity: usize,
    pub overflows: usize,
    mode: Mode,
    /// Captured when first needed, for the present tensors and capacity.
    graph: Option<CudaGraph>,
}

/// Too little for the compression, on purpose.
pub fn with_headroom(pairs: usize) -> usize {
    pairs + pairs / 10
}

impl Runner {
    pub fn new(fluid: Fluid, mode: Mode, capacity: usize) -> Self {
        Self { fluid, capacity, overflows: 0, mode, graph: None }
    }

    /// When this returns, every step of the block has been checked.
    pub fn run_block(&mut self, steps: usize) -> anyhow::Result<()> {
        let last_good = self.fluid.copy();
        loop {
            match self.attempt(steps) {
                Ok(()) => return Ok(()),
                Err(Error::TooManyPairs { required, .. }) => {
                    // A graph's shapes are fixed, so a new capacity takes a new graph.
                    self.graph = None;
                    self.fluid = last_good.copy();
                    self.capacity = with_headroom(required);
                    self.overflows += 1;
                }
                Err(error @ (Error::NonFinitePosition { .. } | Error::LimitExceeded { .. })) => {
                    bail!("{error}; try a shorter --time-step")
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn attempt(&mut self, steps: usize) -> Result<()> {
        match self.mode {
            Mode::Graph => self.replay(steps),
            Mode::Eager => {
                let statuses = (0..steps).map(|_| self.fluid.step(self.capacity));
                first_failure(&statuses.collect::<Result<Vec<_>>>()?)
            }
            Mode::Synchronised => (0..steps).try_for_each(|_| {
                let status = self.fluid.step(self.capacity)?;
                self.fluid.wait();
                status.check()
            }),
        }
    }

    fn replay(&mut self, steps: usize) -> Result<()> {
        let graph = match &mut self.graph {
            Some(graph) => graph,
            none => none.insert(capture(&mut self.fluid, self.capacity)?),
        };
        // `replay` refuses as soon as it knows of a failure, and the rest of the block is skipped.
        let queued = (0..steps).try_for_each(|_| graph.replay());
        // The status is sticky: this one check covers every replay so far.
        graph.check().and(queued)
    }
}

/// Records one step without running it.
fn capture(fluid: &mut Fluid, capacity: usize) -> Result<CudaGraph> {
    // A step on a copy lets torch set itself up outside the capture.
    fluid.copy().step(capacity)?.check()?;
    // The graph keeps the status too, and checks it.
    let (graph, _status) = CudaGraph::capture(fluid.positions.device(), || fluid.step(capacity))?;
    Ok(graph)
}

/// The NaN of one failure makes the later steps fail too. Those are read as well, since an unread
/// failure prints a warning.
fn first_failure(statuses: &[NeighborStatus]) -> Result<()> {
    let outcomes: Vec<_> = statuses.iter().map(NeighborStatus::check).collect();
    outcomes.into_iter().collect()
}

impl Mode {
    /// The fastest comes first.
    pub fn available_on(device: Device) -> &'static [Self] {
        match device {
            Device::Cuda(_) => &[Self::Graph, Self::Eager, Self::Synchronised],
            _ => &[Self::Eager, Self::Synchronised],
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Graph => "graph",
            Self::Eager => "eager",
            Self::Synchronised => "synchronised",
        })
    }
}
