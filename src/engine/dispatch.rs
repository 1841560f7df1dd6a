//! Sends a checked request to its device.

use tch::{Kind, Tensor};

use crate::base::{Error, Report, Result};
use crate::cuda::{self, Queue};
use crate::layout::{BinTables, CellOutputs, Frame, Outputs};
use crate::request::{Format, Options, Request, System};
use crate::status::{NeighborStatus, warn_of_unread};
use crate::{cpu, ffi};

fn known<T>((outputs, report): (T, Report)) -> (T, NeighborStatus) {
    (outputs, NeighborStatus::known(report))
}

/// The outputs have no gradient yet.
pub(crate) fn search(request: &Request) -> Result<(Outputs, NeighborStatus)> {
    warn_of_unread()?;
    search_quietly(request)
}

/// A warning may run the user's code, so this is the search for whoever holds a lock.
pub(super) fn search_quietly(request: &Request) -> Result<(Outputs, NeighborStatus)> {
    ffi::keep_cuda_linked();
    let is_symmetric = request.options.symmetrize.is_some();
    match (Queue::on(request.device)?, request.size) {
        (Some(Queue { capture: Some(_), .. }), None) => Err(Error::SizeUnknownInCapture),
        _ if request.atoms == 0 || request.rows() == 0 => no_atoms(request).map(known),
        (None, _) => cpu::search(request).map(known),
        (Some(queue), None) if is_symmetric => cuda::symmetric_exact(request, &queue).map(known),
        (Some(queue), None) => cuda::search_exact(request, &queue).map(known),
        (Some(queue), Some(size)) if is_symmetric => {
            let (outputs, flag) = cuda::symmetric_padded(request, &queue, size)?;
            Ok((outputs, NeighborStatus::queued(flag, &queue)?))
        }
        (Some(queue), Some(size)) => {
            let (outputs, flag) = cuda::search_padded(request, &queue, size)?;
            Ok((outputs, NeighborStatus::queued(flag, &queue)?.with_spare_count(&queue)))
        }
    }
}

/// Padding needs an atom to point at, so there are no slots either.
fn no_atoms(request: &Request) -> Result<(Outputs, Report)> {
    let frame =
        Frame::new(request, |shape| Ok(Tensor::f_zeros(shape, (Kind::Int64, request.device))?))?;
    let width = request.size.filter(|_| request.format == Format::Matrix);
    Ok((Outputs::allocate(request, width.unwrap_or(0), frame)?, Report::default()))
}

pub(crate) fn cell_list(system: &System, cutoff: f64) -> Result<(CellOutputs, NeighborStatus)> {
    let &System { positions, cell, pbc, batch, .. } = system;
    let unselected = System { cell, pbc, batch, ..System::new(positions) };
    let mut request = Request::new(&unselected, &Options::new(cutoff))?;
    request.format = Format::Bins;
    warn_of_unread()?;
    let (tables, status) = match Queue::on(request.device)? {
        _ if request.atoms == 0 => known((BinTables::zeroed(&request)?, Report::default())),
        None => known(cpu::describe_bins(&request)?),
        Some(queue) => {
            let (tables, flag) = cuda::describe_bins(&request, &queue)?;
            (tables, NeighborStatus::queued(flag, &queue)?)
        }
    };
    Ok((tables.into_cells(&request)?, status))
}
