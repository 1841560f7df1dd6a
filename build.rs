//! Compiles the libtorch shim and, where libtorch has CUDA and nvcc is found, the kernels.

#[path = "build/archive.rs"]
mod archive;
#[path = "build/toolkit.rs"]
mod toolkit;

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use archive::compile_if_changed;
use toolkit::Toolkit;

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=csrc");
    println!("cargo::rustc-check-cfg=cfg(cuda_kernels)");
    if variable("DOCS_RS").is_some() {
        return Ok(());
    }
    let torch = Torch::find()?;
    let toolkit = if torch.has_cuda() { Toolkit::find(&torch.lib)? } else { None };

    compile_if_changed(torch.shim_build(), "csrc/torch", "cpp", "tchn_torch")?;
    if let Some(toolkit) = &toolkit {
        let mut shim = torch.shim_build();
        shim.flag("-isystem").flag(&toolkit.include);
        compile_if_changed(shim, "csrc/torch_cuda", "cpp", "tchn_torch_cuda")?;
        compile_if_changed(toolkit.kernel_build()?, "csrc/cuda", "cu", "tchn_kernels")?;
        println!("cargo::rustc-cfg=cuda_kernels");
        println!("cargo::rustc-link-search=native={}", toolkit.lib.display());
        println!("cargo::rustc-link-lib=static:-bundle=cudart_static");
        link(&["torch_cuda", "c10_cuda", "dl", "rt", "pthread"]);
    }
    link(&["torch_cpu", "c10", "stdc++"]);
    println!("cargo::rustc-link-search=native={}", torch.lib.display());
    // Reaches this package's own tests and examples only; dependants get the folder as metadata.
    println!("cargo::rustc-link-arg=-Wl,-rpath,{}", torch.lib.display());
    println!("cargo::metadata=libtorch_lib={}", torch.lib.display());
    println!("cargo::rustc-env=TCH_NEIGHBORS_TORCH_HAS_CUDA={}", torch.has_cuda());
    Ok(())
}

fn link(libraries: &[&str]) {
    for library in libraries {
        println!("cargo::rustc-link-lib={library}");
    }
}

/// An environment variable that the build depends on. Empty counts as unset.
fn variable(name: &str) -> Option<String> {
    println!("cargo::rerun-if-env-changed={name}");
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// The libtorch that `torch-sys` chose.
struct Torch {
    lib: PathBuf,
    include: PathBuf,
}

impl Torch {
    fn find() -> Result<Self> {
        let lib = PathBuf::from(
            env::var_os("DEP_TCH_LIBTORCH_LIB")
                .context("torch-sys found no libtorch: set LIBTORCH")?,
        );
        let root = variable("LIBTORCH_INCLUDE").map_or_else(|| lib.join(".."), PathBuf::from);
        Ok(Self { include: root.join("include"), lib })
    }

    fn has_cuda(&self) -> bool {
        self.lib.join("libtorch_cuda.so").exists()
    }

    fn shim_build(&self) -> cc::Build {
        let abi = variable("LIBTORCH_CXX11_ABI").unwrap_or_else(|| "1".into());
        let mut build = cc::Build::new();
        build
            .cpp(true)
            .std("c++20")
            .debug(false)
            .flag("-fvisibility=hidden")
            // As in released libtorch: some of its classes change their layout with this.
            .define("NDEBUG", None)
            .define("_GLIBCXX_USE_CXX11_ABI", abi.as_str())
            .define("GLOG_USE_GLOG_EXPORT", None);
        for folder in [Path::new(""), Path::new("torch/csrc/api/include")] {
            build.flag("-isystem").flag(self.include.join(folder));
        }
        build
    }
}
