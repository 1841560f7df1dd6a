//! Compiles the libtorch shim and, where libtorch has CUDA and nvcc is found, the kernels.

#[path = "build/architectures.rs"]
mod architectures;
#[path = "build/archive.rs"]
mod archive;
#[path = "build/toolkit.rs"]
mod toolkit;

use std::path::{Path, PathBuf};
use std::{env, fs, os};

use anyhow::{Context, Result};

use archive::compile_if_changed;
use toolkit::Toolkit;

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=csrc");
    println!("cargo::rustc-check-cfg=cfg(cuda_kernels, links_torch_cuda)");
    if variable("DOCS_RS").is_some() {
        return Ok(());
    }
    let torch = Torch::find()?;
    let out = PathBuf::from(env::var_os("OUT_DIR").context("OUT_DIR is not set")?);
    println!("cargo::rustc-link-search=native={}", out.display());

    compile_if_changed(torch.shim_build()?, "csrc/torch", "cpp", "tchn_torch")?;
    link(&["static=tchn_torch"]);
    if let Some(folder) = variable("TCH_NEIGHBORS_SHARED_KERNELS") {
        let toolkit = Toolkit::find(&torch.lib)?.context("shared kernels need nvcc: set NVCC")?;
        share_kernels(&toolkit, Path::new(&folder))?;
    } else if torch.has_cuda()
        && let Some(toolkit) = Toolkit::find(&torch.lib)?
    {
        embed_kernels(&toolkit, &torch)?;
    }
    link(&["torch_cpu", "c10", "stdc++"]);

    // `cargo run` and `cargo test` find libraries only in the search folders under target/.
    let alias = out.join("libtorch_lib");
    if alias.is_symlink() {
        fs::remove_file(&alias)?;
    }
    os::unix::fs::symlink(&torch.lib, &alias)?;
    println!("cargo::rustc-link-search=native={}", alias.display());
    // Reaches this package's own tests and examples only; dependants get the folder as metadata.
    println!("cargo::rustc-link-arg=-Wl,-rpath,{}", torch.lib.display());
    println!("cargo::metadata=libtorch_lib={}", torch.lib.display());
    println!("cargo::rustc-env=TCH_NEIGHBORS_TORCH_HAS_CUDA={}", torch.has_cuda());
    Ok(())
}

fn compile_kernels(toolkit: &Toolkit) -> Result<PathBuf> {
    println!("cargo::rustc-cfg=cuda_kernels");
    compile_if_changed(toolkit.kernel_build()?, "csrc/cuda", "cu", "tchn_kernels")
}

fn embed_kernels(toolkit: &Toolkit, torch: &Torch) -> Result<()> {
    let mut shim = torch.shim_build()?;
    shim.flag("-isystem").flag(&toolkit.include);
    compile_if_changed(shim, "csrc/torch_cuda", "cpp", "tchn_torch_cuda")?;
    compile_kernels(toolkit)?;
    println!("cargo::rustc-cfg=links_torch_cuda");
    println!("cargo::rustc-link-search=native={}", toolkit.lib.display());
    link(&["static=tchn_torch_cuda", "static=tchn_kernels", "static:-bundle=cudart_static"]);
    link(&["torch_cuda", "c10_cuda", "dl", "rt", "pthread"]);
    Ok(())
}

/// For the libraries of the portable wheel, which all use one copy of the kernels. They link none of
/// torch's CUDA libraries, and so load beside any build of torch. Only `CudaGraph` would need those.
fn share_kernels(toolkit: &Toolkit, folder: &Path) -> Result<()> {
    let library = folder.join("libtch_neighbors_kernels.so");
    toolkit.link_shared(&compile_kernels(toolkit)?, &library)?;
    println!("cargo::rustc-link-search=native={}", folder.display());
    println!("cargo::metadata=shared_kernels=true");
    link(&["tch_neighbors_kernels"]);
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

    fn shim_build(&self) -> Result<cc::Build> {
        // Another torch in the same folder must not be given the old one's objects.
        let header = self.include.join("torch/headeronly/version.h");
        println!("cargo::rerun-if-changed={}", header.display());
        let version = fs::read_to_string(&header)
            .with_context(|| format!("expected torch 2.11 or later: no {}", header.display()))?;
        let numbers = version.lines().filter_map(|line| line.rsplit(' ').next()?.parse().ok());
        let release = numbers.fold(0, |all: u64, number: u64| all * 100 + number).to_string();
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
            .define("TCHN_TORCH_RELEASE", release.as_str())
            .define("GLOG_USE_GLOG_EXPORT", None);
        for folder in [Path::new(""), Path::new("torch/csrc/api/include")] {
            build.flag("-isystem").flag(self.include.join(folder));
        }
        Ok(build)
    }
}
