//! What can be observed of the machine and the build, and what it implies.

use cudarc::driver::{DriverError, result, sys};

use crate::base::{Error, GpuProblem};
use crate::cuda::{Gpu, driver_is_present};
use crate::ffi::{self, runtime};

const STUB_LIBRARY: i32 = 34;
const NO_DEVICE: i32 = 100;
const INVALID_DEVICE: i32 = 101;
/// An illegal address or instruction, an assert, a timeout and their like: none can be cleared.
const STICKY: [i32; 10] = [214, 700, 702, 710, 714, 715, 716, 717, 718, 719];

#[derive(Clone, Debug)]
pub(super) struct Driver {
    /// As CUDA writes it: 13000 is 13.0.
    pub version: i32,
    /// The GPUs' names, or the error of starting the driver.
    pub gpus: Result<Vec<String>, i32>,
}

#[derive(Clone, Debug)]
pub(super) struct Facts {
    pub driver: Option<Driver>,
    pub visible_devices: Option<String>,
    pub torch_has_cuda: bool,
    /// The CUDA version of the `libtorch_cuda` in this process.
    pub torch_cuda: Option<i32>,
    pub has_kernels: bool,
}

impl Facts {
    pub fn observe() -> Self {
        ffi::keep_cuda_linked();
        let torch_cuda =
            runtime::tchn_torch_cuda_loaded().then(|| runtime::tchn_torch_cuda_version() as i32);
        let visible_devices = std::env::var_os("CUDA_VISIBLE_DEVICES");
        Self {
            driver: driver_is_present().then(observe_driver),
            visible_devices: visible_devices.map(|value| value.to_string_lossy().into_owned()),
            torch_has_cuda: option_env!("TCH_NEIGHBORS_TORCH_HAS_CUDA") == Some("true"),
            torch_cuda,
            has_kernels: ffi::HAS_KERNELS,
        }
    }

    /// Everything that stands in the way of using GPU `index`, the machine's problem first.
    pub fn problems(&self, index: usize) -> Vec<GpuProblem> {
        let torch = match (self.torch_cuda, self.torch_has_cuda) {
            (Some(_), _) => None,
            (None, true) => Some(GpuProblem::TorchCudaNotLoaded),
            (None, false) => Some(GpuProblem::CpuOnlyTorch),
        };
        let kernels = (!self.has_kernels).then_some(GpuProblem::BuiltWithoutKernels);
        [self.machine_problem(index), torch, kernels].into_iter().flatten().collect()
    }

    fn machine_problem(&self, index: usize) -> Option<GpuProblem> {
        let Some(driver) = &self.driver else { return Some(GpuProblem::NoDriver) };
        let count = match driver.gpus {
            Ok(ref gpus) => gpus.len(),
            Err(NO_DEVICE | INVALID_DEVICE) => 0,
            Err(STUB_LIBRARY) => return Some(GpuProblem::NoDriver),
            Err(code) => return Some(GpuProblem::DriverFailed { code }),
        };
        let (supported, needed) = (driver.version / 1000, self.torch_cuda.unwrap_or(0) / 1000);
        match &self.visible_devices {
            // A list that starts with 0 would show a GPU if there were one.
            Some(value) if count == 0 && value.split(',').next() != Some("0") => {
                Some(GpuProblem::DevicesHidden { value: value.clone() })
            }
            _ if count == 0 => Some(GpuProblem::NoDevice),
            _ if supported < needed => Some(GpuProblem::DriverTooOld { supported, needed }),
            _ => (index >= count).then_some(GpuProblem::NoSuchDevice { index, count }),
        }
    }
}

fn observe_driver() -> Driver {
    let mut version = 0;
    // SAFETY: the pointer is to a live integer.
    unsafe { sys::cuDriverGetVersion(&mut version) };
    let names = || -> Result<Vec<String>, DriverError> {
        result::init()?;
        let name = |index| result::device::get_name(result::device::get(index)?);
        (0..result::device::get_count()?).map(name).collect()
    };
    Driver { version, gpus: names().map_err(|error| error.0 as i32) }
}

/// Tries the GPU itself, which the facts say should work.
pub(super) fn probe(index: usize) -> Option<GpuProblem> {
    Gpu::get(index).and_then(Gpu::probe).err().map(problem_behind)
}

fn problem_behind(error: Error) -> GpuProblem {
    match error {
        Error::CudaUnavailable { problem } => problem,
        Error::Cuda { code, .. } if STICKY.contains(&code) => GpuProblem::ContextRuined { code },
        Error::Cuda { code, .. } => GpuProblem::DriverFailed { code },
        _ => GpuProblem::NoDevice,
    }
}

#[cfg(test)]
mod tests {
    use super::GpuProblem::*;
    use super::*;

    fn problems_if(change: impl FnOnce(&mut Facts)) -> Vec<GpuProblem> {
        let mut facts = Facts {
            driver: Some(Driver { version: 13000, gpus: Ok(vec!["a GPU".into()]) }),
            visible_devices: None,
            torch_has_cuda: true,
            torch_cuda: Some(13000),
            has_kernels: true,
        };
        change(&mut facts);
        facts.problems(0)
    }

    fn failing(code: i32) -> Option<Driver> {
        Some(Driver { version: 13000, gpus: Err(code) })
    }

    #[test]
    fn problems_of_the_machine_are_told_apart() {
        assert_eq!(problems_if(|_| {}), []);
        assert_eq!(problems_if(|facts| facts.driver = None), [NoDriver]);
        assert_eq!(problems_if(|facts| facts.driver = failing(34)), [NoDriver]);
        assert_eq!(problems_if(|facts| facts.driver = failing(100)), [NoDevice]);
        assert_eq!(problems_if(|facts| facts.driver = failing(803)), [DriverFailed { code: 803 }]);
        assert_eq!(
            problems_if(|facts| facts.driver.as_mut().unwrap().version = 12080),
            [DriverTooOld { supported: 12, needed: 13 }]
        );
        assert_eq!(problems_if(|facts| facts.torch_cuda = Some(13020)), []);
    }

    #[test]
    fn the_variable_is_blamed_only_when_it_could_hide_a_gpu() {
        let with = |value: &str| {
            problems_if(|facts| {
                (facts.driver, facts.visible_devices) = (failing(100), Some(value.into()))
            })
        };
        for value in ["", "-1", "3"] {
            assert_eq!(with(value), [DevicesHidden { value: value.into() }]);
        }
        assert_eq!(with("0,1"), [NoDevice]);
    }

    #[test]
    fn problems_of_the_build_are_told_apart() {
        assert_eq!(problems_if(|facts| facts.torch_cuda = None), [TorchCudaNotLoaded]);
        assert_eq!(problems_if(|facts| facts.has_kernels = false), [BuiltWithoutKernels]);
        let cpu_only = |facts: &mut Facts| {
            (facts.torch_cuda, facts.torch_has_cuda, facts.has_kernels) = (None, false, false);
        };
        assert_eq!(problems_if(cpu_only), [CpuOnlyTorch, BuiltWithoutKernels]);
    }

    #[test]
    fn a_failed_probe_names_its_cause() {
        let failure = |code| problem_behind(Error::Cuda { code, message: String::new() });
        assert_eq!(failure(710), ContextRuined { code: 710 });
        assert_eq!(failure(46), DriverFailed { code: 46 });
        let no_kernel = NoKernelForGpu { major: 7, minor: 0 };
        assert!(problem_behind(no_kernel.into()).to_string().ends_with("TORCH_CUDA_ARCH_LIST=7.0"));
    }
}
