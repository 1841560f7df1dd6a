//! AOTInductor packages, for which tch has no loader.

mod archive;
mod record;

use std::ffi::{CString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;

use tch::{Device, Tensor};
use torch_sys::C_tensor;

use crate::base::{Error, Result};
use crate::diagnose::{DeviceChoice, choose_device};
use crate::ffi::package::*;
use crate::operators::{register, with_typed_errors};
use record::Record;

/// A model that AOTInductor has compiled into a `.pt2` file.
///
/// A package holds machine code, so load only those that you trust.
///
/// ```no_run
/// use tch::{Device, Tensor, kind::FLOAT_CPU};
/// use tch_neighbors::{NeighborStatus, Package};
///
/// let mut package = Package::load("potential.pt2", Device::Cpu)?;
/// let (positions, cell) = (Tensor::rand([100, 3], FLOAT_CPU) * 15, Tensor::eye(3, FLOAT_CPU) * 15);
/// let outputs = package.run(&[&positions, &cell])?; // energy, forces, stress, status
/// NeighborStatus::watch(&outputs[3])?.check()?;
/// # Ok::<(), tch_neighbors::Error>(())
/// ```
#[derive(Debug)]
pub struct Package {
    loader: *mut c_void,
    device: Device,
    record: Option<Record>,
}

// SAFETY: torch's loader is tied to no thread, and `run` takes `&mut self`.
unsafe impl Send for Package {}

impl Package {
    /// Loads what `tch_neighbors.aoti.save` wrote, and [registers](crate::register) the operators.
    ///
    /// # Errors
    /// [`Error::InvalidPackage`] for a file that is missing or damaged, or that was compiled for
    /// another kind of device, another processor or another torch.
    pub fn load(path: impl AsRef<Path>, device: Device) -> Result<Self> {
        Self::open(path.as_ref(), device, true)
    }

    /// Also loads a package that torch's own `aoti_compile_and_package` wrote.
    ///
    /// # Safety
    /// Such a package does not say what it needs. It must suit this processor and torch, and each
    /// run's inputs must have the number, devices, dtypes and shapes that it was exported for.
    pub unsafe fn load_unchecked(path: impl AsRef<Path>, device: Device) -> Result<Self> {
        Self::open(path.as_ref(), device, false)
    }

    fn open(path: &Path, device: Device, is_checked: bool) -> Result<Self> {
        let invalid = |reason: String| Error::InvalidPackage { path: path.into(), reason };
        let (kind, gpu) = match device {
            Device::Cpu => ("cpu", -1),
            Device::Cuda(index) => ("cuda", index as i32),
            other => return Err(Error::argument("device", "cpu or cuda", format!("{other:?}"))),
        };
        let metadata = archive::read_metadata(path).map_err(invalid)?;
        metadata.require("AOTI_DEVICE_KEY", kind).map_err(invalid)?;
        metadata.require("AOTI_MACHINE", std::env::consts::ARCH).map_err(invalid)?;
        let record = is_checked.then(|| Record::for_this_machine(metadata.get("tch_neighbors")));
        let record = record.transpose().map_err(invalid)?;
        if let Device::Cuda(index) = device {
            choose_device(DeviceChoice::Cuda(index))?;
        }
        register()?;
        // The package's code needs this library, and is not told of the program's rpath.
        // SAFETY: it only depends on the others of torch, and is never unloaded.
        std::mem::forget(unsafe { libloading::Library::new("libtorch.so") });

        // A path that could be opened holds no NUL.
        let name = CString::new(path.as_os_str().as_bytes()).unwrap_or_default();
        let mut loader = null_mut();
        // SAFETY: a live C string, which names a whole archive for this machine.
        match unsafe { tchn_package_load(name.as_ptr(), gpu, &mut loader) }.into_result() {
            Err(Error::Torch { message }) => Err(invalid(message)),
            other => other.map(|()| Self { loader, device, record }),
        }
    }

    /// Queues the model on the current stream, and returns its outputs, which have no gradient.
    ///
    /// Give a status among them to [`NeighborStatus::watch`](crate::NeighborStatus::watch). A model
    /// that never waits can be captured in a [`CudaGraph`](crate::CudaGraph) once it has run.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] or [`Error::InvalidDtype`] for inputs that the model was not
    /// exported for, and the fault of any search that the model checks itself.
    pub fn run(&mut self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        unsafe extern "C" fn take(outputs: *mut c_void, output: *mut C_tensor) {
            // SAFETY: `outputs` is the vector below, and the tensor lives during this call.
            unsafe { (*outputs.cast::<Vec<Tensor>>()).push(Tensor::clone_from_ptr(output)) }
        }

        if let Some(record) = &self.record {
            record.check_inputs(inputs, self.device)?;
        }
        let inputs = Vec::from_iter(inputs.iter().map(|input| input.as_ptr()));
        let mut outputs: Vec<Tensor> = Vec::new();
        let target = (&raw mut outputs).cast();
        with_typed_errors(|| {
            // SAFETY: the tensors live. They suit the model, by the record or the caller's promise.
            unsafe { tchn_package_run(self.loader, inputs.as_ptr(), inputs.len(), target, take) }
                .into_result()
        })?;
        Ok(outputs)
    }
}

impl Drop for Package {
    fn drop(&mut self) {
        // SAFETY: the loader is freed only here. There is nobody to hand an error to.
        let _ = unsafe { tchn_package_free(self.loader) }.into_result();
    }
}
