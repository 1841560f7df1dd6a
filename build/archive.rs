//! Builds one folder of `csrc` into a static library.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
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
/// text, headers and flags are unchanged keeps its object.
pub fn compile_if_changed(
    mut build: cc::Build,
    folder: &str,
    extension: &str,
    name: &str,
) -> Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").context("OUT_DIR is not set")?);
    build.cargo_metadata(false).include("csrc");
    let (compiler, mut compiling, mut stale) = (build.try_get_compiler()?, build.clone(), vec![]);
    for source in files_under(folder)? {
        if source.extension().is_none_or(|own| own != extension) {
            continue;
        }
        let (mut texts, mut hasher) = (BTreeMap::new(), DefaultHasher::new());
        read_with_headers(&source, &mut texts)?;
        (compiler.path(), compiler.args(), texts).hash(&mut hasher);
        let object = out.join(source.to_string_lossy().replace('/', "-")).with_extension("o");
        let (stamp, digest) = (object.with_extension("stamp"), hasher.finish().to_string());
        build.object(&object);
        if fs::read_to_string(&stamp).ok().as_ref() != Some(&digest) {
            fs::write(&stamp, "")?;
            compiling.file(source);
            stale.push((object, stamp, digest));
        }
    }
    for (fresh, (object, stamp, digest)) in compiling.try_compile_intermediates()?.iter().zip(stale)
    {
        fs::rename(fresh, object)?;
        fs::write(stamp, digest)?;
    }
    build.try_compile(name)?;
    println!("cargo::rustc-link-search=native={}", out.display());
    println!("cargo::rustc-link-lib=static={name}");
    Ok(())
}
