//! Reads a package's archive before torch does, which would run damaged code unchecked.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use zip::ZipArchive;

/// What AOTInductor noted about its model.
pub(super) struct Metadata(HashMap<String, String>);

impl Metadata {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn require(&self, key: &str, wanted: &str) -> Result<(), String> {
        match self.get(key) {
            Some(found) if found != wanted => Err(format!("compiled for {found}, not {wanted}")),
            _ => Ok(()),
        }
    }
}

/// Also verifies every entry's checksum.
pub(super) fn read_metadata(path: &Path) -> Result<Metadata, String> {
    let file = File::open(path).map_err(|error| error.to_string())?;
    match scan(file).map_err(|error| format!("damaged, or not a package: {error}"))? {
        Some(metadata) => Ok(metadata),
        None => Err("it holds no model that AOTInductor has compiled".into()),
    }
}

fn scan(file: File) -> io::Result<Option<Metadata>> {
    const MOST_METADATA: u64 = 1 << 24;
    let mut archive = ZipArchive::new(BufReader::new(file))?;
    let (mut metadata, mut has_library) = (None, false);
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        let in_model = entry.name().contains("data/aotinductor/model/");
        has_library |= in_model && entry.name().ends_with(".so");
        if in_model && entry.name().ends_with("wrapper_metadata.json") {
            metadata = Some(Metadata(serde_json::from_reader((&mut entry).take(MOST_METADATA))?));
        }
        io::copy(&mut entry, &mut io::sink())?;
    }
    Ok(metadata.filter(|_| has_library))
}
