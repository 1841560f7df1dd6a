//! Sends a checked request to its device. Every caller, in any language, comes through here.

use tch::{Device, Kind, Tensor};

use crate::cuda::{self, Gpu, Stream};
use crate::error::{Error, Result};
use crate::kept_bins::KeptBins;
use crate::outputs::{BinTables, Frame, Outputs};
use crate::pullback::Pullback;
use crate::report::Report;
use crate::request::{Form, Request};
use crate::status::{NeighborStatus, warn_of_unread};
use crate::{cpu, ffi};

/// The outputs have no gradient yet.
pub(crate) fn search(
    request: &Request,
    kept: Option<&mut KeptBins>,
) -> Result<(Outputs, NeighborStatus)> {
    ffi::torch_cuda::keep_linked();
    warn_of_unread()?;
    let known = |(outputs, report)| (outputs, NeighborStatus::known(report));
    let Device::Cuda(index) = request.device else {
        return if request.atoms == 0 { no_atoms(request) } else { cpu::search(request, kept) }
            .map(known);
    };
    let stream = Stream::current(Gpu::get(index)?)?;
    let _entered = stream.gpu.enter()?;
    let capture = stream.capture()?;
    match request.options.capacity {
        None if capture.is_some() => Err(Error::SizeUnknownInCapture),
        _ if request.atoms == 0 => no_atoms(request).map(known),
        None => cuda::search_exact(request, stream).map(known),
        Some(capacity) => {
            let (outputs, flag) =
                cuda::search_padded(request, stream, capacity, capture.is_some(), kept)?;
            Ok((outputs, NeighborStatus::queued(flag, capture.as_ref())?))
        }
    }
}

/// Padding needs an atom to point at, so there are no slots either.
fn no_atoms(request: &Request) -> Result<(Outputs, Report)> {
    let frame = Frame::new(request, |shape| Tensor::f_zeros(shape, (Kind::Int64, request.device)))?;
    let width = request.options.capacity.filter(|_| request.form == Form::Matrix);
    Ok((Outputs::allocate(request, width.unwrap_or(0), frame)?, Report::default()))
}

pub(crate) fn describe_bins(request: &Request) -> Result<(BinTables, NeighborStatus)> {
    warn_of_unread()?;
    let known = |(tables, report)| (tables, NeighborStatus::known(report));
    match request.device {
        _ if request.atoms == 0 => Ok(known((BinTables::zeroed(request)?, Report::default()))),
        Device::Cuda(index) => {
            let stream = Stream::current(Gpu::get(index)?)?;
            let _entered = stream.gpu.enter()?;
            let capture = stream.capture()?;
            let (tables, flag) = cuda::describe_bins(request, stream, capture.is_some())?;
            Ok((tables, NeighborStatus::queued(flag, capture.as_ref())?))
        }
        _ => cpu::describe_bins(request).map(known),
    }
}

/// The gradients of the positions and of the cells.
pub(crate) fn pull_back(job: &Pullback<&Tensor>) -> Result<(Tensor, Tensor)> {
    let checked = job.check()?;
    match checked.device {
        Device::Cuda(index) => cuda::pull_back(&checked, Stream::current(Gpu::get(index)?)?),
        _ => cpu::pull_back(&checked),
    }
}
