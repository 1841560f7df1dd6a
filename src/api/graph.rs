//! CUDA graphs, on top of torch's own so that its allocator knows of them.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tch::Device;

use super::streams::CudaStream;
use crate::base::{Error, Result};
use crate::ffi::driver::{self, Handle};
use crate::ffi::torch_cuda::*;
use crate::status::NeighborStatus;

/// GPU work recorded once, to be replayed with one launch.
///
/// A replay reads and writes the very tensors that were used during capture, and the graph keeps
/// those alive. To give it new input, `copy_` into them.
///
/// ```no_run
/// use tch::{Device, Kind, Tensor};
/// use tch_neighbors::{CudaGraph, Options, System, neighbor_pairs};
///
/// let mut positions = Tensor::rand([1000, 3], (Kind::Float, Device::Cuda(0))) * 20.0;
/// let options = Options::new(5.0).capacity(40_000);
/// let (mut graph, list) =
///     CudaGraph::capture(Device::Cuda(0), || neighbor_pairs(&System::new(&positions), &options))?;
/// for _ in 0..100 {
///     positions += positions.randn_like() * 0.01;
///     graph.replay()?;
/// }
/// let (pairs, deltas, distances) = list.tensors()?;
/// # Ok::<(), tch_neighbors::Error>(())
/// ```
#[derive(Debug)]
pub struct CudaGraph {
    graph: *mut c_void,
    launches: usize,
    statuses: Vec<NeighborStatus>,
}

// SAFETY: torch's graph is tied to no thread once captured, and `replay` takes `&mut self`.
unsafe impl Send for CudaGraph {}

impl CudaGraph {
    /// Records the GPU work of `work`, without running it, and returns what `work` returned.
    ///
    /// `work` may not wait for the GPU: no reading of values, and no search without a capacity.
    /// Libraries that set themselves up on first use, such as cuBLAS and TorchScript's optimiser,
    /// want a few ordinary runs first. The search itself needs none.
    pub fn capture<T, E: From<Error>>(
        device: Device,
        work: impl FnOnce() -> Result<T, E>,
    ) -> Result<(Self, T), E> {
        let stream = CudaStream::new(device)?;
        let _turn = Turn::take()?;
        stream.wait_for(&CudaStream::current(device)?)?;
        let (value, graph) = {
            let _stream = stream.enter()?;
            let mut recording = Recording::begin(stream)?;
            (work(), recording.end())
        };
        CudaStream::current(device)?.wait_for(&stream)?;
        // A failure of `work` is what explains a failure of the capture.
        let value = value?;
        Ok((graph?, value))
    }

    /// Queues one run on the current stream. Never waits.
    ///
    /// # Errors
    /// The failure of a search in an earlier replay, as soon as it is known and until
    /// [`reset`](Self::reset); nothing is queued then. So a loop that never checks still stops.
    pub fn replay(&mut self) -> Result<()> {
        self.statuses.iter().try_for_each(NeighborStatus::raise_known_failure)?;
        // SAFETY: the graph lives until `drop`.
        unsafe { tchn_graph_replay(self.graph) }.into_result()
    }

    /// [`NeighborStatus::check`] for every search in the graph.
    pub fn check(&self) -> Result<()> {
        self.statuses.iter().try_for_each(NeighborStatus::check)
    }

    /// [`NeighborStatus::reset`] for every search in the graph.
    pub fn reset(&self) -> Result<()> {
        self.statuses.iter().try_for_each(NeighborStatus::reset)
    }

    /// The kernels, copies and memsets in one replay.
    pub fn launches(&self) -> usize {
        self.launches
    }
}

impl Drop for CudaGraph {
    fn drop(&mut self) {
        // SAFETY: the graph is freed only here. There is nobody to hand an error to.
        let _ = unsafe { tchn_graph_free(self.graph) }.into_result();
        self.statuses.iter().for_each(NeighborStatus::outlive_graph);
    }
}

/// Torch allows one capture at a time in a process.
struct Turn {
    _lock: MutexGuard<'static, ()>,
}

thread_local!(static HAS_TURN: Cell<bool> = const { Cell::new(false) });

impl Turn {
    fn take() -> Result<Self> {
        static TURN: Mutex<()> = Mutex::new(());
        if HAS_TURN.replace(true) {
            return Err(Error::argument("work", "no capture within a capture", "one"));
        }
        Ok(Self { _lock: TURN.lock().unwrap_or_else(PoisonError::into_inner) })
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        HAS_TURN.set(false);
    }
}

/// A capture under way. It ends even if the work panics.
struct Recording {
    graph: *mut c_void,
    capture: Option<u64>,
}

impl Recording {
    fn begin(stream: CudaStream) -> Result<Self> {
        let mut recording = Self { graph: null_mut(), capture: None };
        // SAFETY: a stream proves that the shim is linked.
        unsafe { tchn_graph_begin(stream.0.gpu.index, &mut recording.graph) }.into_result()?;
        recording.capture = stream.0.gpu.current_capture()?.map(|capture| capture.id);
        Ok(recording)
    }

    fn end(&mut self) -> Result<CudaGraph> {
        let (graph, mut raw) = (std::mem::take(&mut self.graph), null_mut());
        // SAFETY: it was begun on this thread and stream, and is ended once. A failed one is
        // leaked, since torch's allocator may still refer to it.
        unsafe { tchn_graph_end(graph, &mut raw) }.into_result()?;
        let statuses = self.capture.map(NeighborStatus::captured_in).unwrap_or_default();
        let mut graph = CudaGraph { graph, launches: 0, statuses };
        // SAFETY: `graph` owns `raw`.
        graph.launches = unsafe { count_launches(raw) }?;
        Ok(graph)
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        if !self.graph.is_null() {
            let _ = self.end();
        }
    }
}

/// # Safety
/// `graph` is live.
unsafe fn count_launches(graph: Handle) -> Result<usize> {
    const EMPTY: u32 = 5;
    const EVENT_RECORD: u32 = 7;

    let (mut count, mut launches) = (0, 0);
    // SAFETY: the caller's promise; the buffer has the length that the driver asked for.
    unsafe {
        driver::cuGraphGetNodes(graph, null_mut(), &mut count)?;
        let mut nodes = vec![null_mut(); count];
        if count > 0 {
            driver::cuGraphGetNodes(graph, nodes.as_mut_ptr(), &mut count)?;
        }
        for node in nodes {
            let mut kind = EMPTY;
            driver::cuGraphNodeGetType(node, &mut kind)?;
            launches += usize::from(![EMPTY, EVENT_RECORD].contains(&kind));
        }
    }
    Ok(launches)
}
