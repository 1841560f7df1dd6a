//! Times the search from Rust, beside the floor: one `fill_` of as many bytes as the pairs take.

mod timing;
mod workload;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;
use examples_common::device::DeviceFlag;
use tch::{Cuda, Device, Kind, Tensor};
use tch_neighbors::{CudaStream, Options, Outputs, neighbor_pairs};

use workload::{Export, Workload};

/// Times the search from Rust, in microseconds per call.
///
/// The inputs come from benches/workloads. PYTHON names an interpreter that has torch (default: python3).
#[derive(Parser)]
struct Arguments {
    /// Such as liquid-1M+full, molecule-64, crystals-256x24, model:dhfr, models or status [default: the usual set]
    workloads: Vec<String>,
    /// The folder of real structures; workloads whose file it lacks are skipped
    #[arg(long, overrides_with = "data")]
    data: Option<PathBuf>,
    /// Make one call of each and time nothing, for a profiler
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    device: DeviceFlag,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let device = arguments.device.choose()?;
    // Work on the default stream also synchronises with other streams, which takes time.
    let _stream = device.is_cuda().then(|| CudaStream::new(device)?.enter()).transpose()?;
    let export = Export::new(&arguments.workloads, arguments.data.as_deref(), device)?;
    let [pairs, floor, graph, eager] = ["pairs", "floor", "graph", "eager"];
    println!("{:<34}{pairs:>11}{floor:>9}{graph:>9}{eager:>9}  launches", "workload");
    for entry in &export.entries {
        let (name, workload) = (&entry.name, entry.load(device)?);
        match entry.kind.as_str() {
            "host" => cost_of_checking(name, &workload)?,
            _ => measure(name, &workload, arguments.once)?,
        }
    }
    Ok(())
}

fn discard<T>(_: T) -> Result<()> {
    Ok(())
}

/// The number of pairs, and options with room for 5% more.
fn sized(workload: &Workload) -> Result<(i64, Options)> {
    let count = |options: &Options| -> Result<i64> {
        Ok(neighbor_pairs(&workload.system(), options)?.count()?.int64_value(&[]))
    };
    let pairs = count(&workload.options)?;
    let padded = workload.options.clone().capacity((pairs + pairs / 20) as usize);
    ensure!(count(&padded)? == pairs, "the exact and the padded list differ");
    Ok((pairs, if workload.exact { workload.options.clone() } else { padded }))
}

fn measure(name: &str, workload: &Workload, once: bool) -> Result<()> {
    let (pairs, options) = sized(workload)?;
    let search =
        || -> Result<Outputs> { Ok(neighbor_pairs(&workload.system(), &options)?.defer_all().0) };
    let call = || {
        let outputs = search()?;
        if workload.backward {
            // The sum's gradient is the least that autograd will start from.
            Tensor::f_run_backward(
                &[outputs.distances.sum(None)],
                &[&workload.positions],
                false,
                false,
            )?;
        }
        Ok(())
    };
    if once {
        return if workload.backward { call() } else { Ok(()) };
    }
    let device = workload.positions.device();
    if device == Device::Cpu {
        println!("{name:<34}{pairs:>11}{:>27.1}", timing::on_host(call, || ())?);
        return Ok(());
    }
    let mut output = Tensor::empty([pairs.max(1) * 6], (Kind::Float, device));
    let (floor, _) = timing::replayed(|| discard(output.f_fill_(1.0)?))?;
    drop(output);
    let eager = timing::on_gpu(call)?;
    let (graph, launches) = if workload.exact { (f64::NAN, 0) } else { timing::replayed(call)? };
    println!("{name:<34}{pairs:>11}{floor:>9.1}{graph:>9.1}{eager:>9.1}  {launches}");
    Ok(())
}

fn cost_of_checking(name: &str, workload: &Workload) -> Result<()> {
    let ((_, options), idle) = (sized(workload)?, || Cuda::synchronize(0));
    let search = || neighbor_pairs(&workload.system(), &options);
    let mut small = Tensor::empty([1], (Kind::Float, workload.positions.device()));
    println!("{name}");
    let row = |name: &str, call: &mut dyn FnMut() -> Result<()>| {
        timing::on_host(call, idle).map(|time| println!("  {name:<32}{time:>9.1}"))
    };
    row("one small fill_", &mut || discard(small.f_fill_(1.0)?))?;
    row("status deferred", &mut || discard(search()?.defer()))?;
    row("checked at once", &mut || discard(search()?.tensors()?))?;
    row("count read with .item()", &mut || {
        discard(search()?.defer_all().0.count()?.int64_value(&[]))
    })
}
