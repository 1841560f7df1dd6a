//! `csrc/torch/streams.cpp` and `csrc/torch_cuda`: torch's streams and graphs.

use std::ffi::c_void;

use super::thrown::Thrown;

cuda_functions! {
    pub fn tchn_torch_cuda_anchor() -> *const c_void;
    pub fn tchn_stream_current(device: i32, id: &mut i64, handle: &mut *mut c_void) -> Thrown;
    pub fn tchn_stream_from_pool(device: i32, id: &mut i64, handle: &mut *mut c_void) -> Thrown;
    pub fn tchn_stream_set_current(device: i32, id: i64) -> Thrown;
    pub fn tchn_stream_wait(device: i32, waiting: i64, awaited: i64) -> Thrown;
    pub fn tchn_stream_synchronize(device: i32, id: i64) -> Thrown;
    pub fn tchn_graph_begin(device: i32, graph: &mut *mut c_void) -> Thrown;
    pub fn tchn_graph_end(graph: *mut c_void, raw: &mut *mut c_void) -> Thrown;
    pub fn tchn_graph_replay(graph: *mut c_void) -> Thrown;
    pub fn tchn_graph_free(graph: *mut c_void) -> Thrown;
}
