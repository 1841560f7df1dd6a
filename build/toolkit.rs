//! Finds nvcc, and chooses the architectures to compile for.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::{architectures, variable};

pub struct Toolkit {
    nvcc: PathBuf,
    pub include: PathBuf,
    pub lib: PathBuf,
}

impl Toolkit {
    pub fn find(torch_lib: &Path) -> Result<Option<Self>> {
        let nvcc = match variable("NVCC").as_deref() {
            Some("none") => return Ok(None),
            Some(named) => PathBuf::from(named),
            None => match usual_places(torch_lib).into_iter().find(|nvcc| nvcc.is_file()) {
                Some(found) => found,
                None => {
                    println!(
                        "cargo::warning=no nvcc found, so no CUDA kernels: set NVCC to add them"
                    );
                    return Ok(None);
                }
            },
        };
        let nvcc = nvcc.canonicalize().with_context(|| format!("no nvcc at {}", nvcc.display()))?;
        let root = nvcc.ancestors().nth(2).context("nvcc is not in a toolkit's bin folder")?;
        let lib = ["lib64", "lib", "lib/x86_64-linux-gnu", "lib/aarch64-linux-gnu"]
            .map(|folder| root.join(folder))
            .into_iter()
            .find(|folder| folder.join("libcudart_static.a").is_file())
            .with_context(|| format!("no libcudart_static.a under {}", root.display()))?;
        Ok(Some(Self { include: root.join("include"), lib, nvcc }))
    }

    pub fn kernel_build(&self) -> Result<cc::Build> {
        // cc's own CUDA mode adds -G to debug builds and turns on relocatable device code, both
        // of which ruin the kernels' speed. So nvcc runs as a plain compiler with our flags alone.
        let mut build = cc::Build::new();
        build.compiler(&self.nvcc).no_default_flags(true).inherit_rustflags(false).warnings(false);
        build.flags(["-std=c++17", "-O3", "--fmad=false", "--threads=2"]);
        build.flag("-Xcompiler=-fPIC");
        if let Some(host_compiler) = variable("CXX") {
            build.flag(format!("-ccbin={host_compiler}"));
        }
        let list = match variable("TORCH_CUDA_ARCH_LIST").as_deref().map(str::trim) {
            Some("native") => architectures::native(&self.architectures()?, &present_gpus()?),
            Some(list) => list.into(),
            None => {
                let is_arm = env::var("CARGO_CFG_TARGET_ARCH")? == "aarch64";
                architectures::common(&self.architectures()?, is_arm)
            }
        };
        build.flags(architectures::flags(&list)?);
        Ok(build)
    }

    /// Links the kernels' archive and CUDA's runtime into a library that exports only the kernels.
    pub fn link_shared(&self, archive: &Path, library: &Path) -> Result<()> {
        let exports = archive.with_extension("exports");
        fs::write(&exports, "{ global: tchn_*; local: *; };")?;
        let mut linker = cc::Build::new().cpp(true).try_get_compiler()?.to_command();
        linker.args(["-shared", "-s", "-Wl,-z,defs", "-o"]).arg(library);
        linker.arg("-Wl,-soname").arg("-Xlinker").arg(library.file_name().unwrap_or_default());
        linker.arg("-Wl,--version-script").arg("-Xlinker").arg(exports);
        linker.arg("-Wl,--whole-archive").arg(archive).arg("-Wl,--no-whole-archive");
        linker.arg(self.lib.join("libcudart_static.a")).args(["-ldl", "-lrt", "-lpthread"]);
        ensure!(linker.status()?.success(), "could not link {}", library.display());
        Ok(())
    }

    fn architectures(&self) -> Result<Vec<u32>> {
        let known = numbers_from(Command::new(&self.nvcc).arg("--list-gpu-code"));
        known.with_context(|| format!("{} names no GPU", self.nvcc.display()))
    }
}

fn present_gpus() -> Result<Vec<u32>> {
    let query = ["--query-gpu=compute_cap", "--format=csv,noheader"];
    numbers_from(Command::new("nvidia-smi").args(query))
        .context("TORCH_CUDA_ARCH_LIST is native, but nvidia-smi shows no GPU: name one, as in 9.0")
}

/// Reads lines such as `sm_90` or `9.0`, of which there must be one.
fn numbers_from(command: &mut Command) -> Option<Vec<u32>> {
    let printed = String::from_utf8(command.output().ok()?.stdout).ok()?.replace('.', "");
    let numbers = printed.lines().filter_map(|line| line.trim_start_matches("sm_").parse().ok());
    Some(Vec::from_iter(numbers)).filter(|numbers| !numbers.is_empty())
}

fn usual_places(torch_lib: &Path) -> Vec<PathBuf> {
    let wheel = torch_lib.join("../../nvidia/cu13/bin");
    let homes = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(variable);
    let path = env::var_os("PATH").unwrap_or_default();
    [wheel]
        .into_iter()
        .chain(homes.map(|home| Path::new(&home).join("bin")))
        .chain(env::split_paths(&path))
        .chain(["/usr/local/cuda/bin".into()])
        .map(|folder| folder.join("nvcc"))
        .collect()
}
