//! Sends the lists that follow from another list to their device.

use crate::base::{Report, Result};
use crate::cpu;
use crate::cuda::{self, Queue, Verdict};
use crate::layout::{Shorter, TripletOutputs};
use crate::request::{FoundPairs, SortedRows, Within};
use crate::status::{NeighborStatus, warn_of_unread};

/// The outputs have no gradient yet. `source` is the longer list's status, if it is known.
pub(crate) fn within(
    job: &Within,
    source: Option<&NeighborStatus>,
) -> Result<(Shorter, NeighborStatus)> {
    derive(job, (&job.list, job.capacity), source, cpu::within, cuda::within)
}

pub(crate) fn triplets(
    job: &SortedRows,
    source: Option<&NeighborStatus>,
) -> Result<(TripletOutputs, NeighborStatus)> {
    derive(job, (&job.list, job.capacity), source, cpu::triplets, cuda::triplets)
}

/// Without a capacity, a fault is the error.
fn derive<Job, T>(
    job: &Job,
    (list, capacity): (&FoundPairs, Option<usize>),
    source: Option<&NeighborStatus>,
    on_cpu: fn(&Job) -> Result<(T, Report)>,
    on_gpu: fn(&Job, &Queue) -> Result<(T, Verdict)>,
) -> Result<(T, NeighborStatus)> {
    warn_of_unread()?;
    let (outputs, status) = match Queue::on(list.device)? {
        None => on_cpu(job).map(|(outputs, report)| (outputs, NeighborStatus::known(report)))?,
        Some(queue) => match on_gpu(job, &queue)? {
            (outputs, Verdict::Known(report)) => (outputs, NeighborStatus::known(report)),
            (outputs, Verdict::Queued(flag)) => (outputs, NeighborStatus::queued(flag, &queue)?),
        },
    };
    source.inspect(|source| status.inherit_from(source));
    if capacity.is_none() {
        status.check()?;
    }
    Ok((outputs, status))
}
