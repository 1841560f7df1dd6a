//! Fetches the inputs from `benches/workloads`, which defines them for both benchmarks.

use std::collections::HashMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use tch::{Device, Kind, Tensor};
use tch_neighbors::{Algorithm, Options, System};
use tempfile::TempDir;

/// Everything is written before anything is timed, so that Python disturbs no measurement.
pub struct Export {
    pub entries: Vec<Entry>,
    _folder: TempDir,
}

impl Export {
    pub fn new(names: &[String], data: Option<&Path>, device: Device) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let python = env::var_os("PYTHON").unwrap_or_else(|| "python3".into());
        let output = Command::new(&python)
            .args(["-m", "benches.workloads"])
            .arg(folder.path())
            .args(names)
            .args(data.iter().flat_map(|data| [Path::new("--data"), data]))
            .args(device.is_cuda().then_some("--gpu"))
            // Python's torch must not find the libtorch that this program was built for.
            .env_remove("LD_LIBRARY_PATH")
            .stderr(Stdio::inherit())
            .output()
            .with_context(|| format!("cannot run {}; set PYTHON", python.display()))?;
        ensure!(output.status.success(), "{} could not make the workloads", python.display());
        Ok(Self { entries: serde_json::from_slice(&output.stdout)?, _folder: folder })
    }
}

#[derive(Deserialize)]
pub struct Entry {
    pub name: String,
    pub kind: String,
    tensors: PathBuf,
    cutoff: f64,
    index_dtype: String,
    full: bool,
    sorted: bool,
    shifts: bool,
    max_neighbors: Option<usize>,
    algorithm: Option<String>,
    exact: bool,
    backward: bool,
}

impl Entry {
    pub fn load(&self, device: Device) -> Result<Workload> {
        let mut tensors: HashMap<_, _> = Tensor::read_npz(&self.tensors)?.into_iter().collect();
        let mut take = |name: &str| tensors.remove(name).map(|tensor| tensor.to(device));
        let options = Options::new(self.cutoff)
            .index_dtype(if self.index_dtype == "torch.int32" { Kind::Int } else { Kind::Int64 })
            .full(self.full)
            .sorted(self.sorted)
            .shifts(self.shifts);
        let options = self.max_neighbors.into_iter().fold(options, Options::max_neighbors);
        let options = match self.algorithm.as_deref() {
            None => options,
            Some("CellList") => options.algorithm(Algorithm::CellList),
            Some("AllPairs") => options.algorithm(Algorithm::AllPairs),
            Some(other) => bail!("unknown algorithm {other:?}"),
        };
        Ok(Workload {
            positions: take("positions").context("no positions")?.set_requires_grad(self.backward),
            cell: take("cell"),
            batch: take("batch"),
            centers: take("centers"),
            options,
            exact: self.exact,
            backward: self.backward,
        })
    }
}

pub struct Workload {
    pub positions: Tensor,
    cell: Option<Tensor>,
    batch: Option<Tensor>,
    centers: Option<Tensor>,
    pub options: Options,
    pub exact: bool,
    pub backward: bool,
}

impl Workload {
    pub fn system(&self) -> System<'_> {
        let system = self.cell.iter().fold(System::new(&self.positions), System::cell);
        let system = self.batch.iter().fold(system, System::batch);
        self.centers.iter().fold(system, System::centers)
    }
}
