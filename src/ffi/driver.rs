//! The few calls that we make to the NVIDIA driver, which is loaded on first use.
//!
//! They are declared here because cudarc's features choose one CUDA version and one way of linking
//! for a whole program, and so would clash with a dependant's own choice.

#![allow(non_snake_case)]

use std::ffi::{c_char, c_void};
use std::ptr::null;

use libloading::Library;
use once_cell::sync::Lazy;

use super::thrown::text;
use crate::base::{Error, GpuProblem, Result};

/// A context, stream, event, graph, graph node or user object.
pub(crate) type Handle = *mut c_void;

pub(crate) const OUT_OF_MEMORY: i32 = 2;
const NEEDS_NEWER_DRIVER: i32 = 36;
pub(crate) const NOT_READY: i32 = 600;
pub(crate) const CAPTURE_INVALIDATED: i32 = 901;

/// By this name alone: a toolkit's `libcuda.so` is a stub, in which every call fails.
// SAFETY: the driver's initialisers have no preconditions.
static DRIVER: Lazy<Option<Library>> = Lazy::new(|| unsafe { Library::new("libcuda.so.1") }.ok());

/// # Safety
/// `F` is the function's type.
unsafe fn find<F: Copy>(name: &str) -> Result<F> {
    let driver = DRIVER.as_ref().ok_or(GpuProblem::NoDriver)?;
    // SAFETY: the caller's promise, and the driver is never unloaded.
    let found = unsafe { driver.get(name) }.map(|function| *function);
    found.map_err(|missing| Error::Cuda { code: NEEDS_NEWER_DRIVER, message: missing.to_string() })
}

/// The error for one of the driver's codes.
pub(crate) fn error(code: i32) -> Error {
    type Describe = unsafe extern "C" fn(i32, &mut *const c_char) -> i32;
    let mut literal = null();
    // SAFETY: that is its type, and when it succeeds it has given a string literal.
    let message = unsafe {
        let describe = find::<Describe>("cuGetErrorString").ok();
        describe.filter(|describe| describe(code, &mut literal) == 0).map(|_| text(literal))
    };
    Error::Cuda { code, message: message.unwrap_or_default() }
}

/// Declares functions as `cuda.h` does. Each is as safe as it is there.
macro_rules! driver_functions {
    ($(fn $name:ident($($argument:ident: $kind:ty),* $(,)?);)*) => {$(
        pub(crate) unsafe fn $name($($argument: $kind),*) -> Result<()> {
            type Function = unsafe extern "C" fn($($kind),*) -> i32;
            static FUNCTION: Lazy<Result<Function>> = Lazy::new(|| {
                // SAFETY: the declaration gives its type.
                unsafe { find(stringify!($name)) }
            });
            // SAFETY: the caller's promise.
            match unsafe { FUNCTION.clone()?($($argument),*) } {
                0 => Ok(()),
                code => Err(error(code)),
            }
        }
    )*};
}

driver_functions! {
    fn cuInit(flags: u32);
    fn cuDriverGetVersion(version: &mut i32);
    fn cuDeviceGetCount(count: &mut i32);
    fn cuDeviceGet(device: &mut i32, index: i32);
    fn cuDeviceGetName(name: *mut c_char, length: i32, device: i32);
    fn cuDeviceGetAttribute(value: &mut i32, attribute: u32, device: i32);
    fn cuDeviceTotalMem_v2(bytes: &mut usize, device: i32);
    fn cuDevicePrimaryCtxRetain(context: &mut Handle, device: i32);
    fn cuCtxGetCurrent(context: &mut Handle);
    fn cuCtxPushCurrent_v2(context: Handle);
    fn cuCtxPopCurrent_v2(context: &mut Handle);
    fn cuMemGetInfo_v2(free: &mut usize, total: &mut usize);
    fn cuMemHostAlloc(start: &mut *mut c_void, bytes: usize, flags: u32);
    fn cuMemcpyHtoDAsync_v2(target: u64, source: *const c_void, bytes: usize, stream: Handle);
    fn cuEventCreate(event: &mut Handle, flags: u32);
    fn cuEventRecordWithFlags(event: Handle, stream: Handle, flags: u32);
    fn cuEventQuery(event: Handle);
    fn cuEventSynchronize(event: Handle);
    fn cuThreadExchangeStreamCaptureMode(mode: &mut u32);
    fn cuStreamGetCaptureInfo_v2(
        stream: Handle,
        state: &mut u32,
        id: &mut u64,
        graph: &mut Handle,
        dependencies: *mut *const Handle,
        count: *mut usize,
    );
    fn cuUserObjectCreate(
        object: &mut Handle,
        data: *mut c_void,
        destroy: unsafe extern "C" fn(*mut c_void),
        references: u32,
        flags: u32,
    );
    fn cuGraphRetainUserObject(graph: Handle, object: Handle, references: u32, flags: u32);
    fn cuGraphGetNodes(graph: Handle, nodes: *mut Handle, count: &mut usize);
    fn cuGraphNodeGetType(node: Handle, kind: &mut u32);
}
