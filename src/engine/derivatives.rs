//! Sends the vectors of given pairs, and their derivatives, to their device.

use tch::Tensor;

use crate::base::Result;
use crate::cuda::{self, Queue};
use crate::request::{Pullback, TangentResults, Tangents, Vectors};
use crate::status::NeighborStatus;
use crate::{cpu, ffi};

/// The deltas and the distances, which have no gradient yet.
pub(crate) fn measure(job: &Vectors) -> Result<(Tensor, Tensor)> {
    ffi::keep_cuda_linked();
    let list = &job.list;
    let mut outputs = (list.empty(&[list.slots, 3])?, list.empty(&[list.slots])?);
    match Queue::on(list.device)? {
        _ if list.slots == 0 => {}
        None => cpu::measure(job, &mut outputs)?,
        Some(queue) => {
            if let Some(flag) = cuda::measure(job, &queue, &outputs)? {
                // A dropped status frees its flag once the GPU, or the graph, is done with it.
                drop(NeighborStatus::queued(flag, &queue)?);
            }
        }
    }
    Ok(outputs)
}

/// The gradients of the positions and of the cells.
pub(crate) fn pull_back(job: &Pullback) -> Result<(Tensor, Tensor)> {
    match Queue::on(job.at.list.device)? {
        Some(queue) => cuda::pull_back(job, &queue),
        None => cpu::pull_back(job),
    }
}

pub(crate) fn push_forward(job: &Tangents) -> Result<TangentResults> {
    let mut results = job.allocate()?;
    match Queue::on(job.at.list.device)? {
        _ if job.at.list.slots == 0 => {}
        None => cpu::push_forward(job, &mut results)?,
        Some(queue) => cuda::push_forward(job, &queue, &results)?,
    }
    Ok(results)
}
