//! Builds one folder of `csrc` into a static library.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result};

/// `cc` recompiles everything on any change, and a torch header takes half a minute to parse, so
/// a folder whose sources and flags are unchanged keeps its archive.
pub fn compile_if_changed(
    mut build: cc::Build,
    folder: &str,
    extension: &str,
    name: &str,
) -> Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").context("OUT_DIR is not set")?);
    let mut files =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.sort();
    build.cargo_metadata(false).include("csrc");
    build.files(files.iter().filter(|file| file.extension().is_some_and(|e| e == extension)));

    let compiler = build.try_get_compiler()?;
    let mut hasher = DefaultHasher::new();
    (compiler.path(), compiler.args()).hash(&mut hasher);
    for file in files.iter().chain([&PathBuf::from("csrc/boundary.h")]) {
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
