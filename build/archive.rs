//! Builds one folder of `csrc` into a static library.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::{env, fs};

use anyhow::{Context, Result};
use walkdir::WalkDir;

fn files_under(folder: &str) -> Result<Vec<PathBuf>> {
    let entries = WalkDir::new(folder).sort_by_file_name().into_iter();
    let paths = entries.map(|entry| Ok(entry?.into_path())).collect::<Result<Vec<_>>>()?;
    Ok(paths.into_iter().filter(|path| path.is_file()).collect())
}

/// Adds the text of `file`, and of every header of ours that it reads.
fn read_with_headers(file: &Path, texts: &mut BTreeMap<PathBuf, String>) -> Result<()> {
    if texts.contains_key(file) {
        return Ok(());
    }
    let text = fs::read_to_string(file).with_context(|| format!("reading {}", file.display()))?;
    texts.insert(file.into(), text.clone());
    for name in text.lines().filter_map(|line| line.strip_prefix("#include \"")?.split('"').next())
    {
        let beside = file.with_file_name(name);
        let header = if beside.is_file() { beside } else { Path::new("csrc").join(name) };
        read_with_headers(&header, texts)?;
    }
    Ok(())
}

/// `cc` recompiles everything on any change, and one source can take minutes, so a source whose
/// text, headers and flags are unchanged keeps its object. Returns the archive.
///
/// Cargo runs the build script anew for clippy, for a packaged crate and for each dependant. They all
/// share their objects if `TCH_NEIGHBORS_CACHE` names a folder for them.
pub fn compile_if_changed(
    mut build: cc::Build,
    folder: &str,
    extension: &str,
    name: &str,
) -> Result<PathBuf> {
    let out = PathBuf::from(env::var_os("OUT_DIR").context("OUT_DIR is not set")?);
    let cache = env::var_os("TCH_NEIGHBORS_CACHE").filter(|cache| !cache.is_empty());
    let cache = cache.map_or_else(|| out.clone(), PathBuf::from);
    fs::create_dir_all(&cache).with_context(|| format!("creating {}", cache.display()))?;

    build.cargo_metadata(false).include("csrc");
    let (compiler, mut compiling, mut missing) = (build.try_get_compiler()?, build.clone(), vec![]);
    let version = Command::new(compiler.path()).arg("--version").output()?.stdout;
    for source in files_under(folder)? {
        if source.extension().is_none_or(|own| own != extension) {
            continue;
        }
        let (mut texts, mut hasher) = (BTreeMap::new(), DefaultHasher::new());
        read_with_headers(&source, &mut texts)?;
        (compiler.path(), &version, compiler.args(), texts).hash(&mut hasher);
        let stem = source.file_stem().unwrap_or_default().to_string_lossy();
        let object = cache.join(format!("{stem}-{:016x}.o", hasher.finish()));
        build.object(&object);
        if !object.exists() {
            compiling.file(source);
            missing.push(object);
        }
    }
    for (fresh, object) in compiling.try_compile_intermediates()?.iter().zip(missing) {
        // Renamed into place, so that a build beside this one never reads half an object.
        let partial = object.with_extension(process::id().to_string());
        fs::copy(fresh, &partial)?;
        fs::rename(partial, object)?;
    }
    build.try_compile(name)?;
    Ok(out.join(format!("lib{name}.a")))
}
