//! Builds one folder of `csrc` into a static library.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result};
use walkdir::WalkDir;

fn files_under(folder: &str) -> Result<Vec<PathBuf>> {
    let entries = WalkDir::new(folder).sort_by_file_name().into_iter();
    let paths = entries.map(|entry| Ok(entry?.into_path())).collect::<Result<Vec<_>>>()?;
    Ok(paths.into_iter().filter(|path| path.is_file()).collect())
}

/// `cc` recompiles everything on any change, and a torch header takes half a minute to parse, so
/// a folder whose sources and flags are unchanged keeps its archive.
pub fn compile_if_changed(
    mut build: cc::Build,
    folder: &str,
    extension: &str,
    name: &str,
) -> Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").context("OUT_DIR is not set")?);
    let files = files_under(folder)?;
    build.cargo_metadata(false).include("csrc");
    build.files(files.iter().filter(|file| file.extension().is_some_and(|e| e == extension)));

    // Each side of the library reads one of the generated headers.
    let unread = if extension == "cu" { "torch.h" } else { "kernels.h" };
    let compiler = build.try_get_compiler()?;
    let mut hasher = DefaultHasher::new();
    (compiler.path(), compiler.args()).hash(&mut hasher);
    for file in files.iter().chain(
        &files_under("csrc/abi")?
            .into_iter()
            .filter(|file| !file.ends_with(unread))
            .collect::<Vec<_>>(),
    ) {
        fs::read(file)?.hash(&mut hasher);
    }
    let (stamp, digest) = (out.join(format!("{name}.stamp")), hasher.finish().to_string());
    if fs::read_to_string(&stamp).ok().as_ref() != Some(&digest) {
        fs::write(&stamp, "")?;
        build.try_compile(name)?;
        fs::write(&stamp, digest)?;
    }
    println!("cargo::rustc-link-search=native={}", out.display());
    println!("cargo::rustc-link-lib=static={name}");
    Ok(())
}
