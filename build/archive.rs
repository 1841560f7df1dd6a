//! Builds one folder of `csrc` into a static library.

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

/// `cc` recompiles everything on any change, and a torch header takes half a minute to parse, so
/// a folder whose sources and flags are unchanged keeps its archive. Returns that archive.
pub fn compile_if_changed(
    mut build: cc::Build,
    folder: &str,
    extension: &str,
    name: &str,
) -> Result<PathBuf> {
    let out = PathBuf::from(env::var_os("OUT_DIR").context("OUT_DIR is not set")?);
    let files = files_under(folder)?;
    build.cargo_metadata(false).include("csrc");
    build.files(files.iter().filter(|file| file.extension().is_some_and(|e| e == extension)));

    // Each side of the library reads one of the generated headers.
    let unread = if extension == "cu" { "torch.h" } else { "kernels.h" };
    let compiler = build.try_get_compiler()?;
    let mut hasher = DefaultHasher::new();
    let version = Command::new(compiler.path()).arg("--version").output()?.stdout;
    (compiler.path(), version, compiler.args(), &files).hash(&mut hasher);
    for file in files.iter().chain(
        &files_under("csrc/abi")?
            .into_iter()
            .filter(|file| !file.ends_with(unread))
            .collect::<Vec<_>>(),
    ) {
        fs::read(file)?.hash(&mut hasher);
    }
    let (stamp, digest) = (out.join(format!("{name}.stamp")), hasher.finish().to_string());
    let archive = out.join(format!("lib{name}.a"));
    if fs::read_to_string(&stamp).ok().as_ref() != Some(&digest) {
        fs::write(&stamp, "")?;
        through_cache(&format!("{name}-{digest}.a"), &archive, || Ok(build.try_compile(name)?))?;
        fs::write(&stamp, digest)?;
    }
    Ok(archive)
}

/// Cargo runs the build script anew for clippy, for a packaged crate and for each dependant. They
/// all share their archives through the folder `TCH_NEIGHBORS_CACHE`.
fn through_cache(key: &str, archive: &Path, compile: impl FnOnce() -> Result<()>) -> Result<()> {
    let Some(cache) = env::var_os("TCH_NEIGHBORS_CACHE").filter(|cache| !cache.is_empty()) else {
        return compile();
    };
    let entry = Path::new(&cache).join(key);
    if fs::copy(&entry, archive).is_err() {
        compile()?;
        // Renamed into place, so that a build beside this one never reads half an archive.
        let partial = entry.with_extension(process::id().to_string());
        fs::create_dir_all(&cache)
            .and_then(|()| fs::copy(archive, &partial))
            .and_then(|_| fs::rename(&partial, &entry))
            .with_context(|| format!("TCH_NEIGHBORS_CACHE: cannot write {}", entry.display()))?;
    }
    Ok(())
}
