//! Microseconds per call.

use std::time::Instant;

use anyhow::Result;
use cudarc::driver::result::event;
use cudarc::driver::sys::CUevent_flags::CU_EVENT_DEFAULT;
use tch::Device;
use tch_neighbors::{CudaGraph, CudaStream};

const GPU: Device = Device::Cuda(0);
const ROUNDS: usize = 5;

/// The median round, each of enough calls to last about 10 ms.
fn median(mut round: impl FnMut(usize) -> Result<f64>) -> Result<f64> {
    round(2)?;
    let calls = (10_000.0 * 2.0 / round(2)?).clamp(2.0, 150.0) as usize;
    let mut times = (0..ROUNDS).map(|_| round(calls)).collect::<Result<Vec<_>>>()?;
    times.sort_by(f64::total_cmp);
    Ok(times[ROUNDS / 2] / calls as f64)
}

/// Back-to-back calls between two CUDA events.
pub fn on_gpu(mut call: impl FnMut() -> Result<()>) -> Result<f64> {
    let stream = CudaStream::current(GPU)?.as_raw().cast();
    let (start, end) = (event::create(CU_EVENT_DEFAULT)?, event::create(CU_EVENT_DEFAULT)?);
    median(|calls| {
        // SAFETY: the events and torch's stream are never destroyed.
        unsafe {
            event::record(start, stream)?;
            (0..calls).try_for_each(|_| call())?;
            event::record(end, stream)?;
            event::synchronize(end)?;
            Ok(f64::from(event::elapsed(start, end)?) * 1e3)
        }
    })
}

/// The time of a replay, and its launches.
pub fn replayed(call: impl FnOnce() -> Result<()>) -> Result<(f64, usize)> {
    let (mut graph, ()) = CudaGraph::capture(GPU, call)?;
    let time = on_gpu(|| Ok(graph.replay()?))?;
    graph.check()?;
    Ok((time, graph.launches()))
}

/// The host's time alone. `between_rounds` is not timed.
pub fn on_host(mut call: impl FnMut() -> Result<()>, between_rounds: impl Fn()) -> Result<f64> {
    median(|calls| {
        between_rounds();
        let start = Instant::now();
        (0..calls).try_for_each(|_| call())?;
        Ok(start.elapsed().as_secs_f64() * 1e6)
    })
}
