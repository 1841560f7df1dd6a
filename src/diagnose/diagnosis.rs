//! The diagnosis and the choice of device, as callers meet them.

use std::fmt;
use std::str::FromStr;

use tch::Device;

use super::facts::{self, Facts};
use crate::base::{Error, GpuProblem, Result};

/// The state of CUDA in this process. It prints as a report with a fix for each problem.
#[derive(Clone, Debug)]
pub struct Diagnosis {
    facts: Facts,
    problems: Vec<GpuProblem>,
}

/// Examines the driver, libtorch, this build and the first GPU. Never fails or panics.
pub fn diagnose() -> Diagnosis {
    Diagnosis::of_gpu(0)
}

impl Diagnosis {
    fn of_gpu(index: usize) -> Self {
        let facts = Facts::observe();
        let mut problems = facts.problems(index);
        if problems.is_empty() {
            problems.extend(facts::probe(index));
        }
        Self { facts, problems }
    }

    /// Empty when the GPU can be used; otherwise the most basic problem comes first.
    pub fn problems(&self) -> &[GpuProblem] {
        &self.problems
    }

    /// The names of the visible GPUs.
    pub fn gpus(&self) -> &[String] {
        self.facts.driver.as_ref().and_then(|driver| driver.gpus.as_deref().ok()).unwrap_or(&[])
    }

    /// The host memory that statuses and uploads have pinned so far. It is pooled and reused.
    pub fn pinned_bytes(&self) -> usize {
        crate::cuda::pinned_bytes()
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let cuda = |version: Option<i32>, absent: &str| match version {
            Some(version) => format!("CUDA {}.{}", version / 1000, version % 1000 / 10),
            None => absent.into(),
        };
        let kernels = if self.facts.has_kernels { "with" } else { "without" };
        writeln!(out, "tch-neighbors: {}, {kernels} CUDA kernels", env!("CARGO_PKG_VERSION"))?;
        let torch = crate::torch::version();
        writeln!(out, "libtorch: {torch}, {}", cuda(self.facts.torch_cuda, "no CUDA loaded"))?;
        writeln!(out, "driver: {}", cuda(self.facts.driver.as_ref().map(|d| d.version), "none"))?;
        for (index, name) in self.gpus().iter().enumerate() {
            writeln!(out, "cuda:{index}: {name}")?;
        }
        if self.problems.is_empty() {
            return write!(out, "CUDA is ready.");
        }
        write!(out, "CUDA cannot be used:")?;
        self.problems.iter().try_for_each(|problem| write!(out, "\n- {problem}."))
    }
}

/// The device that a user asked for. Parses from `auto`, `cpu`, `cuda` and `cuda:N`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeviceChoice {
    /// The first GPU if it works, or else the CPU.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
    /// This GPU, or an error.
    Cuda(usize),
}

impl FromStr for DeviceChoice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "auto" => Some(Self::Auto),
            "cpu" => Some(Self::Cpu),
            "cuda" => Some(Self::Cuda(0)),
            other => other.strip_prefix("cuda:").and_then(|n| n.parse().ok()).map(Self::Cuda),
        }
        .ok_or_else(|| Error::argument("device", "auto, cpu, cuda or cuda:N", format!("{text:?}")))
    }
}

/// What [`choose_device`] chose. It prints as the device, with the GPU's name or the reason.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ChosenDevice {
    /// The device to use.
    pub device: Device,
    /// Why it is the CPU although a GPU was welcome.
    pub fallback: Option<GpuProblem>,
    gpu_name: String,
}

impl fmt::Display for ChosenDevice {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match (self.device, &self.fallback) {
            (Device::Cuda(index), _) => write!(out, "cuda:{index} ({})", self.gpu_name),
            (_, Some(problem)) => write!(out, "cpu, because {problem}"),
            _ => write!(out, "cpu"),
        }
    }
}

/// Turns a choice into a device that works.
///
/// # Errors
/// [`Error::CudaUnavailable`], with the cause, when a GPU was asked for by name and cannot be used.
pub fn choose_device(choice: DeviceChoice) -> Result<ChosenDevice> {
    let cpu =
        |fallback| Ok(ChosenDevice { device: Device::Cpu, fallback, gpu_name: String::new() });
    let index = match choice {
        DeviceChoice::Cpu => return cpu(None),
        DeviceChoice::Auto => 0,
        DeviceChoice::Cuda(index) => index,
    };
    let diagnosis = Diagnosis::of_gpu(index);
    match diagnosis.problems.first().cloned() {
        Some(problem) if choice == DeviceChoice::Auto => cpu(Some(problem)),
        Some(problem) => Err(problem.into()),
        None => {
            let gpu_name = diagnosis.gpus()[index].clone();
            Ok(ChosenDevice { device: Device::Cuda(index), fallback: None, gpu_name })
        }
    }
}
