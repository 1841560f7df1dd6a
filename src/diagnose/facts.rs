//! What can be observed of the machine and the build, and what it implies.

use std::ffi::CStr;

use crate::base::{Error, GpuProblem};
use crate::cuda::Gpu;
use crate::ffi::driver::{self, OUT_OF_MEMORY};
use crate::ffi::{self, runtime};

const STUB_LIBRARY: i32 = 34;
const DEVICE_BUSY: i32 = 46;
const NO_DEVICE: i32 = 100;
const INVALID_DEVICE: i32 = 101;
/// An illegal address or instruction, an assert, a timeout and their like: none can be cleared.
const STICKY: [i32; 14] = [214, 226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911];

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
            driver: observe_driver(),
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
            // Only a build with kernels links it.
            (None, true) => self.has_kernels.then_some(GpuProblem::TorchCudaNotLoaded),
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
            Err(code) => return Some(problem_of(code)),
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

fn observe_driver() -> Option<Driver> {
    let mut version = 0;
    // SAFETY: it only writes the number.
    let loaded = unsafe { driver::cuDriverGetVersion(&mut version) };
    match loaded.and_then(|()| gpu_names()) {
        Ok(names) => Some(Driver { version, gpus: Ok(names) }),
        Err(Error::Cuda { code, .. }) => Some(Driver { version, gpus: Err(code) }),
        Err(_) => None,
    }
}

fn gpu_names() -> Result<Vec<String>, Error> {
    let name_of = |index| {
        let (mut device, mut name) = (0, [0u8; 256]);
        // SAFETY: the driver writes no more than the length that it is given.
        unsafe {
            driver::cuDeviceGet(&mut device, index)?;
            driver::cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32, device)?;
        }
        Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned())
    };
    let mut count = 0;
    // SAFETY: these take only numbers.
    unsafe { driver::cuInit(0).and_then(|()| driver::cuDeviceGetCount(&mut count)) }?;
    (0..count).map(name_of).collect()
}

/// Tries the GPU itself, which the facts say should work.
pub(super) fn probe(index: usize) -> Option<GpuProblem> {
    Gpu::get(index).and_then(Gpu::probe).err().map(problem_behind)
}

fn problem_behind(error: Error) -> GpuProblem {
    match error {
        Error::CudaUnavailable { problem } => problem,
        Error::Cuda { code, .. } => problem_of(code),
        _ => GpuProblem::NoDevice,
    }
}

/// The driver and the runtime number these errors alike.
fn problem_of(code: i32) -> GpuProblem {
    match code {
        OUT_OF_MEMORY => GpuProblem::MemoryFull,
        STUB_LIBRARY => GpuProblem::NoDriver,
        DEVICE_BUSY => GpuProblem::DeviceBusy,
        _ if STICKY.contains(&code) => GpuProblem::ContextRuined { code },
        _ => GpuProblem::DriverFailed { code },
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
        let without_nvcc =
            |facts: &mut Facts| (facts.torch_cuda, facts.has_kernels) = (None, false);
        assert_eq!(problems_if(without_nvcc), [BuiltWithoutKernels]);
        let cpu_only = |facts: &mut Facts| {
            (facts.torch_cuda, facts.torch_has_cuda, facts.has_kernels) = (None, false, false);
        };
        assert_eq!(problems_if(cpu_only), [CpuOnlyTorch, BuiltWithoutKernels]);
    }

    #[test]
    fn a_failed_probe_names_its_cause() {
        let failure = |code| problem_behind(Error::Cuda { code, message: String::new() });
        for code in [226, 710, 721, 810, 911] {
            assert_eq!(failure(code), ContextRuined { code });
        }
        for (code, problem) in
            [(2, MemoryFull), (46, DeviceBusy), (999, DriverFailed { code: 999 })]
        {
            assert_eq!(problems_if(|facts| facts.driver = failing(code)), [failure(code)]);
            assert_eq!(failure(code), problem);
        }
    }

    #[test]
    fn a_rebuild_is_advised_only_where_it_can_help() {
        let advice = |capability| GpuProblem::without_kernel(capability).to_string();
        assert!(advice((7, 5)).ends_with("TORCH_CUDA_ARCH_LIST=7.5"));
        assert_eq!(GpuProblem::without_kernel((7, 0)), GpuTooOld { major: 7, minor: 0 });
    }
}
