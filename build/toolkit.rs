//! Finds nvcc, and chooses the architectures to compile for.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::variable;

/// Turing to Blackwell. A binary also serves later minor versions, and the PTX later majors.
const COMMON_ARCHITECTURES: [&str; 6] = ["75", "80", "86", "90", "100", "120"];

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
        build.flag("-Xcompiler=-fPIC,-fvisibility=hidden");
        if let Some(host_compiler) = variable("CXX") {
            build.flag(format!("-ccbin={host_compiler}"));
        }
        let list = match variable("TORCH_CUDA_ARCH_LIST") {
            Some(list) => list,
            None => self.common_list()?,
        };
        for entry in list.split([';', ',', ' ']).filter(|entry| !entry.is_empty()) {
            let name = entry.trim_end_matches("+PTX");
            for arch in architectures(name)? {
                build.flag(format!("-gencode=arch=compute_{arch},code=sm_{arch}"));
                if name != entry {
                    build.flag(format!("-gencode=arch=compute_{arch},code=compute_{arch}"));
                }
            }
        }
        Ok(build)
    }

    fn common_list(&self) -> Result<String> {
        let output = Command::new(&self.nvcc).arg("--list-gpu-code").output()?;
        let known = String::from_utf8_lossy(&output.stdout);
        let list: Vec<_> = COMMON_ARCHITECTURES
            .into_iter()
            .filter(|arch| known.split_whitespace().any(|code| code == format!("sm_{arch}")))
            .collect();
        ensure!(!list.is_empty(), "{} knows no supported GPU", self.nvcc.display());
        Ok(list.join(";") + "+PTX")
    }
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

/// One entry of `TORCH_CUDA_ARCH_LIST`: a number such as `8.6`, or a family's name.
fn architectures(entry: &str) -> Result<Vec<String>> {
    let numbers = match entry {
        "Turing" => "75",
        "Ampere" => "80 86",
        "Ada" => "89",
        "Hopper" => "90",
        "Blackwell" => "100 120",
        number if number.starts_with(|c: char| c.is_ascii_digit()) => number,
        other => bail!("TORCH_CUDA_ARCH_LIST: expected a number such as 9.0, got {other:?}"),
    };
    Ok(numbers.split(' ').map(|number| number.replace('.', "")).collect())
}
