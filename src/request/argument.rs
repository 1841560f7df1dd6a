//! One tensor argument: what it is, and how to refuse it.

use tch::{Device, Kind, Tensor};

use crate::base::{Error, Report, Result};
use crate::ffi::runtime::Description;
use crate::torch::{describe, dtype_name, kind_of};

pub(crate) struct Argument<'a> {
    name: &'static str,
    tensor: &'a Tensor,
    layout: Description,
    pub device: Device,
}

impl<'a> Argument<'a> {
    pub fn new(name: &'static str, tensor: &'a Tensor) -> Result<Self> {
        let layout = describe(tensor)?;
        if !layout.strided {
            return Err(Error::argument(name, "a dense tensor", "a sparse, nested or wrapped one"));
        }
        let device = match layout {
            Description { on_cpu: true, .. } => Device::Cpu,
            Description { on_cuda: true, .. } => Device::Cuda(layout.device_index as usize),
            _ => {
                return Err(Error::argument(name, "a CPU or CUDA tensor", "one on another device"));
            }
        };
        Ok(Self { name, tensor, layout, device })
    }

    /// A narrower type has lost the fault's kind, and would pass for fine.
    pub fn status(tensor: &'a Tensor) -> Result<Self> {
        let status = Self::new("status", tensor)?;
        if status.kind() != Some(Kind::Int64) {
            return Err(status.wrong_dtype("int64"));
        }
        status.require_shape(&[Report::WORDS]).map(|()| status)
    }

    pub fn is_plain(&self) -> bool {
        self.layout.plain
    }

    /// Empty for more than three dimensions, which no argument has.
    pub fn shape(&self) -> &[i64] {
        self.layout.sizes.get(..self.layout.dimensions as usize).unwrap_or(&[])
    }

    pub fn wants_gradient(&self) -> bool {
        self.layout.wants_gradient
    }

    fn kind(&self) -> Option<Kind> {
        kind_of(self.layout.scalar_type.into())
    }

    /// The type to compute in.
    pub fn float_kind(&self) -> Result<Kind> {
        match self.kind() {
            Some(Kind::Double) => Ok(Kind::Double),
            Some(Kind::Float | Kind::Half | Kind::BFloat16) => Ok(Kind::Float),
            _ => Err(self.wrong_dtype("float64, float32, float16 or bfloat16")),
        }
    }

    pub fn index_kind(&self) -> Result<Kind> {
        let kind = self.kind().filter(|kind| matches!(kind, Kind::Int | Kind::Int64));
        kind.ok_or_else(|| self.wrong_dtype("int64 or int32"))
    }

    /// The type to read integers or floats as, which holds their values exactly.
    pub fn number_kind(&self) -> Result<Kind> {
        const INT8_AND_INT16: [i32; 2] = [1, 2];
        if INT8_AND_INT16.contains(&self.layout.scalar_type) {
            return Ok(Kind::Int);
        }
        let kind = self.index_kind().or_else(|_| self.float_kind());
        kind.map_err(|_| self.wrong_dtype("signed integers or floats"))
    }

    pub fn require_bool(&self) -> Result<()> {
        if self.kind() == Some(Kind::Bool) { Ok(()) } else { Err(self.wrong_dtype("bool")) }
    }

    pub fn require_shape(&self, shape: &[i64]) -> Result<()> {
        if self.shape() == shape { Ok(()) } else { Err(self.wrong_shape(&format!("{shape:?}"))) }
    }

    pub fn require_device(&self, device: Device) -> Result<()> {
        if self.device == device {
            return Ok(());
        }
        let expected = format!("a tensor on {}, beside the positions", device_name(device));
        Err(Error::argument(self.name, expected, format!("one on {}", device_name(self.device))))
    }

    pub fn require_host_or(&self, device: Device) -> Result<()> {
        if self.device == Device::Cpu { Ok(()) } else { self.require_device(device) }
    }

    pub fn wrong_shape(&self, expected: &str) -> Error {
        Error::argument(self.name, format!("shape {expected}"), format!("{:?}", self.tensor.size()))
    }

    pub fn dtype_name(&self) -> String {
        dtype_name(self.layout.scalar_type)
    }

    fn wrong_dtype(&self, expected: &'static str) -> Error {
        Error::InvalidDtype { argument: self.name, expected, got: self.dtype_name() }
    }

    /// One bool, float or index for each atom, beside the positions.
    pub fn per_atom(&self, kind: Kind, atoms: i64, device: Device) -> Result<Tensor> {
        match kind {
            Kind::Bool => self.require_bool()?,
            Kind::Double => _ = self.float_kind()?,
            _ => _ = self.index_kind()?,
        }
        self.beside(device, &[atoms], kind)
    }

    /// The plain values of a tensor that has to be on `device` and of that shape.
    pub fn beside(&self, device: Device, shape: &[i64], kind: Kind) -> Result<Tensor> {
        self.require_device(device)?;
        self.require_shape(shape)?;
        self.plain(kind)
    }

    /// The values, contiguous and of type `kind`. Copies only if it must.
    pub fn plain(&self, kind: Kind) -> Result<Tensor> {
        if self.layout.plain && self.kind() == Some(kind) {
            return Ok(self.tensor.shallow_clone());
        }
        let mut copy = Tensor::f_empty(self.shape(), (kind, self.device))?;
        copy.f_copy_(&self.tensor.f_detach()?)?;
        Ok(copy)
    }
}

fn device_name(device: Device) -> String {
    match device {
        Device::Cuda(index) => format!("cuda:{index}"),
        _ => "cpu".into(),
    }
}

/// The memory of a host tensor, as rows of type `R`.
///
/// # Safety
/// `tensor` is contiguous and on the CPU, holds at least `rows` values of `R`, and is not written
/// to while the slice lives. For an input that is the rule of every torch operator: its caller
/// must not write to it during the call, and we never do.
pub(crate) unsafe fn host_rows<R>(tensor: &Tensor, rows: usize) -> &[R] {
    if rows == 0 {
        return &[];
    }
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(tensor.data_ptr().cast(), rows) }
}
