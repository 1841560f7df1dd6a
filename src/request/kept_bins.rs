//! The bins that a list with a skin keeps from one search to the next.

use std::any::Any;

use tch::{Device, Kind, Tensor};

use super::checked::Request;
use crate::base::Result;
use crate::ffi::kernels::Format;

/// Everything that the layout of kept bins depends on.
#[derive(Debug, PartialEq)]
pub(crate) struct Shape {
    device: Device,
    stream: usize,
    kind: Kind,
    format: Format,
    cutoff: f64,
    atoms: usize,
    systems: Option<usize>,
    batched: bool,
}

impl Shape {
    pub fn of(request: &Request, stream: usize) -> Self {
        let &Request { device, kind, format, atoms, .. } = request;
        let (cutoff, systems) = (request.options.cutoff, request.systems());
        Self {
            device,
            stream,
            kind,
            format,
            cutoff,
            atoms,
            systems,
            batched: request.inputs.batch.is_some(),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct KeptBins {
    pub skin: f64,
    /// The CPU's bins, of whichever float type.
    pub on_host: Option<(Shape, Box<dyn Any + Send>)>,
    pub host_rebuilds: usize,
    /// The GPU's scratch, in int64 words. The first counts its rebuilds.
    on_gpu: Option<(Shape, Tensor)>,
}

impl KeptBins {
    pub fn new(skin: f64) -> Self {
        Self { skin, ..Self::default() }
    }

    /// Waits for the GPU.
    pub fn rebuilds(&self) -> Result<usize> {
        let on_gpu = self.on_gpu.as_ref().map(|(_, scratch)| scratch.f_int64_value(&[0]));
        Ok(self.host_rebuilds + on_gpu.transpose()?.unwrap_or(0) as usize)
    }

    /// Scratch for an ordinary call: the kept one if it has this shape, or else zeroed.
    pub fn gpu_scratch(&mut self, shape: Shape, bytes: i64) -> Result<Tensor> {
        if let Some((kept, scratch)) = &self.on_gpu
            && *kept == shape
        {
            return Ok(scratch.shallow_clone());
        }
        let scratch = Tensor::f_zeros([bytes / 8], (Kind::Int64, shape.device))?;
        if let Some((_, earlier)) = &self.on_gpu {
            scratch.f_get(0)?.f_copy_(&earlier.f_get(0)?)?;
        }
        self.on_gpu = Some((shape, scratch.shallow_clone()));
        Ok(scratch)
    }

    /// Scratch for a captured call. Zeroing a new one would be replayed too, so there may be none.
    pub fn captured_scratch(&self, request: &Request) -> Option<Tensor> {
        let (_, scratch) =
            self.on_gpu.as_ref().filter(|(s, _)| *s == Shape::of(request, s.stream))?;

        Some(scratch.shallow_clone())
    }
}
