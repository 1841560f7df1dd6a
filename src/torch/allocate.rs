//! New tensors, for the calls whose cost is the host's.

use std::ptr::null_mut;

use tch::{Device, Kind, Tensor};

use super::dtypes::number_of;
use crate::base::Result;
use crate::ffi::runtime::{tchn_empty_on_gpu, tchn_on_same_storage};

/// Uninitialised. On a GPU it asks torch's allocator directly, since the way through the dispatcher
/// takes longer than the allocation.
pub(crate) fn empty(shape: &[i64], kind: Kind, device: Device) -> Result<Tensor> {
    let (Device::Cuda(index), Some(dtype)) = (device, number_of(kind)) else {
        return Ok(Tensor::f_empty(shape, (kind, device))?);
    };
    let mut made = null_mut();
    // SAFETY: the shape is as long as stated, and on success `made` is a new tensor of our own.
    unsafe {
        tchn_empty_on_gpu(shape.as_ptr(), shape.len(), dtype, index as i32, &mut made)
            .into_result()?;
        Ok(Tensor::from_ptr(made))
    }
}

/// A contiguous tensor in the storage of `tensor`, from `offset` on. Unlike a view, it counts its
/// writes by itself.
pub(crate) fn on_same_storage(tensor: &Tensor, offset: i64, shape: &[i64]) -> Result<Tensor> {
    let mut made = null_mut();
    // SAFETY: as in `empty`, and the shim checks that the storage is long enough.
    unsafe {
        tchn_on_same_storage(tensor.as_ptr(), offset, shape.as_ptr(), shape.len(), &mut made)
            .into_result()?;
        Ok(Tensor::from_ptr(made))
    }
}
