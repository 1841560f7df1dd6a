//! Runs each test on every device that is there, and shows the rest as ignored.

use std::process::ExitCode;

use cudarc::driver::sys;
use libtest_mimic::{Arguments, Trial};
use tch::{Device, Kind};
use tch_neighbors::{
    Algorithm, CudaStream, GpuProblem, Options, diagnose, use_deterministic_algorithms,
};

pub const GPU: Device = Device::Cuda(0);

/// One way of running the search.
#[derive(Clone, Copy, Debug)]
pub struct Variant {
    pub device: Device,
    pub kind: Kind,
    pub algorithm: Algorithm,
}

impl Variant {
    pub fn on(device: Device) -> Self {
        Self { device, kind: Kind::Float, algorithm: Algorithm::Auto }
    }

    pub fn double(self) -> Self {
        Self { kind: Kind::Double, ..self }
    }

    pub fn options(self, cutoff: f64) -> Options {
        Options::new(cutoff).algorithm(self.algorithm)
    }

    fn name(self) -> String {
        format!("{}::{:?}::{:?}", device_name(self.device), self.kind, self.algorithm)
            .to_lowercase()
    }
}

fn device_name(device: Device) -> &'static str {
    if device == GPU { "cuda" } else { "cpu" }
}

pub struct Suite {
    trials: Vec<Trial>,
    gpu_problem: Option<GpuProblem>,
}

impl Suite {
    pub fn new() -> Self {
        Self { trials: Vec::new(), gpu_problem: diagnose().problems().first().cloned() }
    }

    pub fn has_gpu(&self) -> bool {
        self.gpu_problem.is_none()
    }

    pub fn add(&mut self, name: String, runs: bool, test: impl FnOnce() + Send + 'static) {
        let trial = Trial::test(name, move || {
            test();
            Ok(())
        });
        self.trials.push(trial.with_ignored_flag(!runs));
    }

    fn add_on(&mut self, device: Device, name: String, test: impl FnOnce() + Send + 'static) {
        match self.gpu_problem.clone().filter(|_| device == GPU) {
            None => self.add(name, true, test),
            Some(problem) => {
                let required = std::env::var("TCH_NEIGHBORS_REQUIRE_GPU").is_ok_and(|v| v == "1");
                self.add(name, required, move || panic!("no GPU: {problem}"));
            }
        }
    }

    pub fn once(&mut self, test: impl Fn() + Send + 'static) {
        self.add(name_of(&test), true, test);
    }

    pub fn gpu(&mut self, test: impl Fn() + Send + 'static) {
        self.add_on(GPU, format!("{}::cuda", name_of(&test)), test);
    }

    pub fn devices(&mut self, test: impl Fn(Variant) + Copy + Send + 'static) {
        for device in [Device::Cpu, GPU] {
            let name = format!("{}::{}", name_of(&test), device_name(device));
            self.add_on(device, name, move || test(Variant::on(device)));
        }
    }

    /// Each dtype, on the CPU and with each GPU algorithm.
    pub fn variants(&mut self, test: impl Fn(Variant) + Copy + Send + 'static) {
        self.variants_with(&[Algorithm::CellList, Algorithm::AllPairs], test);
    }

    /// Each dtype on each device, for what only the cell list does.
    pub fn dtypes(&mut self, test: impl Fn(Variant) + Copy + Send + 'static) {
        self.variants_with(&[Algorithm::Auto], test);
    }

    fn variants_with(
        &mut self,
        algorithms: &[Algorithm],
        test: impl Fn(Variant) + Copy + Send + 'static,
    ) {
        let on_gpu = algorithms.iter().map(|&algorithm| Variant { algorithm, ..Variant::on(GPU) });
        for single in [Variant::on(Device::Cpu)].into_iter().chain(on_gpu) {
            for variant in [single, single.double()] {
                let device = variant.device;
                let name = format!("{}::{}", name_of(&test), variant.name());
                self.add_on(device, name, move || test(variant));
            }
        }
    }

    pub fn run(self) -> ExitCode {
        let mut arguments = Arguments::from_args();
        // Tests share the GPU's default stream and torch's global switches.
        arguments.test_threads = Some(1);
        libtest_mimic::run(&arguments, self.trials).exit_code()
    }
}

pub fn name_of<F>(test: &F) -> String {
    std::any::type_name_of_val(test).trim_start_matches("suite::").into()
}

pub fn scaled(usual: usize, small: usize) -> usize {
    if std::env::var("TCH_NEIGHBORS_TEST_SCALE").is_ok_and(|v| v == "small") {
        small
    } else {
        usual
    }
}

/// Torch's deterministic switch, on until this drops.
pub struct Deterministic(());

impl Deterministic {
    pub fn on() -> Self {
        use_deterministic_algorithms(true);
        Self(())
    }
}

impl Drop for Deterministic {
    fn drop(&mut self) {
        use_deterministic_algorithms(false);
    }
}

/// Queues a kernel that spins for about half a second.
pub fn queue_long_kernel() {
    // SAFETY: the symbol is torch's `void at::cuda::sleep(int64_t cycles)`.
    unsafe {
        let sleep = libc::dlsym(libc::RTLD_DEFAULT, c"_ZN2at4cuda5sleepEl".as_ptr());
        assert!(!sleep.is_null());
        std::mem::transmute::<*mut libc::c_void, extern "C" fn(i64)>(sleep)(1_000_000_000);
    }
}

pub fn stream_is_busy() -> bool {
    let stream = CudaStream::current(GPU).unwrap().as_raw();
    // SAFETY: torch's streams are never destroyed.
    unsafe { sys::cuStreamQuery(stream.cast()) == sys::CUresult::CUDA_ERROR_NOT_READY }
}
