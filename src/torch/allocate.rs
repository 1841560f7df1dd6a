//! New tensors, for the calls whose cost is the host's.

use std::ptr::null_mut;

use tch::{Device, Kind, Tensor};

use super::dtypes::number_of;
use crate::base::Result;
use crate::ffi::runtime::{tchn_element_of_storage, tchn_empty_on_gpu, tchn_hide_last_element};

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

/// An uninitialised vector, whose storage has one more element.
pub(crate) fn empty_with_spare(length: i64, kind: Kind, device: Device) -> Result<Tensor> {
    let vector = empty(&[length + 1], kind, device)?;
    // SAFETY: it has an element, and nobody else has seen it.
    unsafe { tchn_hide_last_element(vector.as_ptr()) };
    Ok(vector)
}

/// A 0-d tensor in the storage of `tensor`. Unlike a view, it counts its writes by itself.
pub(crate) fn element_of_storage(tensor: &Tensor, offset: i64) -> Result<Tensor> {
    let mut made = null_mut();
    // SAFETY: the shim checks the offset, and on success `made` is a new tensor of our own.
    unsafe {
        tchn_element_of_storage(tensor.as_ptr(), offset, &mut made).into_result()?;
        Ok(Tensor::from_ptr(made))
    }
}
