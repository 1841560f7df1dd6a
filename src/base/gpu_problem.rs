//! The reasons why CUDA may be unusable.

/// Why CUDA cannot be used. It prints as the cause, then the fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum GpuProblem {
    /// `libcuda.so.1` cannot be loaded.
    #[error(
        "no NVIDIA driver was found (libcuda.so.1). Install one; in a container, pass the GPU in \
         with `--gpus all`"
    )]
    NoDriver,
    /// The driver sees no GPU (CUDA error 100).
    #[error(
        "the driver sees no GPU (error 100). Check `nvidia-smi`, and that this job was given one"
    )]
    NoDevice,
    /// `CUDA_VISIBLE_DEVICES` leaves no GPU visible.
    #[error("CUDA_VISIBLE_DEVICES={value:?} hides every GPU. Unset it, or name a GPU that exists")]
    DevicesHidden {
        /// The variable's value.
        value: String,
    },
    /// There are GPUs, but none with the index asked for.
    #[error("there is no GPU {index}: {count} are visible. Choose a lower index")]
    NoSuchDevice {
        /// The index asked for.
        index: usize,
        /// The number of visible GPUs.
        count: usize,
    },
    /// The driver predates the CUDA version that libtorch was built for.
    #[error(
        "the driver is too old: it supports CUDA {supported}, and libtorch needs {needed}. Update \
         the driver, or install a torch built for CUDA {supported}"
    )]
    DriverTooOld {
        /// The driver's major CUDA version.
        supported: i32,
        /// libtorch's major CUDA version.
        needed: i32,
    },
    /// The driver predates the CUDA version that the kernels were compiled with.
    #[error(
        "the driver is older than the CUDA that compiled tch-neighbors' kernels. Update the \
         driver, or build from source with NVCC set to an nvcc that the driver supports"
    )]
    DriverTooOldForKernels,
    /// The GPU has no room for a context (CUDA error 2).
    #[error("the GPU is out of memory (error 2). `nvidia-smi` shows which processes hold it")]
    MemoryFull,
    /// The GPU takes no further process (CUDA error 46).
    #[error(
        "the GPU is busy (error 46), as when another process has it in exclusive mode. Wait for \
         that process, or choose another GPU"
    )]
    DeviceBusy,
    /// The driver is there but does not start.
    #[error(
        "the driver failed to start (error {code}). Check `nvidia-smi`; after an update, reboot"
    )]
    DriverFailed {
        /// CUDA's error number.
        code: i32,
    },
    /// libtorch was built without CUDA.
    #[error("this libtorch is CPU-only. Point LIBTORCH at a CUDA build of torch, and rebuild")]
    CpuOnlyTorch,
    /// libtorch has CUDA, but `libtorch_cuda.so` is not in this process.
    #[error(
        "libtorch_cuda is not loaded. Run with the libtorch you built against, or name \
         libtorch_cuda.so in LD_PRELOAD"
    )]
    TorchCudaNotLoaded,
    /// This crate was built without nvcc.
    #[error(
        "tch-neighbors was built without its CUDA kernels. Set NVCC to the path of nvcc and \
         LIBTORCH to a CUDA build of torch, and rebuild"
    )]
    BuiltWithoutKernels,
    /// None of the compiled architectures runs on this GPU.
    #[error(
        "tch-neighbors has no kernel for this GPU. Rebuild with TORCH_CUDA_ARCH_LIST={major}.{minor}"
    )]
    NoKernelForGpu {
        /// The GPU's major compute capability.
        major: i32,
        /// Its minor compute capability.
        minor: i32,
    },
    /// The GPU predates Turing.
    #[error(
        "this GPU has compute capability {major}.{minor}, and the kernels need 7.5 (Turing) or \
         later. Search on the CPU, and move the list to the GPU"
    )]
    GpuTooOld {
        /// The GPU's major compute capability.
        major: i32,
        /// Its minor compute capability.
        minor: i32,
    },
    /// An earlier kernel asserted or faulted, which no later call survives.
    #[error(
        "an earlier kernel ruined the CUDA context (error {code}). Restart the process, and find \
         that kernel with CUDA_LAUNCH_BLOCKING=1"
    )]
    ContextRuined {
        /// CUDA's error number; 710 is a device-side assert.
        code: i32,
    },
}

impl GpuProblem {
    /// For a GPU that none of the kernels runs on.
    pub(crate) fn without_kernel((major, minor): (i32, i32)) -> Self {
        match (major, minor) < (7, 5) {
            true => Self::GpuTooOld { major, minor },
            false => Self::NoKernelForGpu { major, minor },
        }
    }
}
