//! Reads `TORCH_CUDA_ARCH_LIST` as torch does.

use std::collections::BTreeSet;

use anyhow::{Result, bail};

const FAMILIES: [(&str, &str); 7] = [
    ("Turing", "7.5+PTX"),
    ("Ampere", "8.0;8.6+PTX"),
    ("Ampere+Tegra", "8.7"),
    ("Ada", "8.9+PTX"),
    ("Hopper", "9.0+PTX"),
    ("Blackwell", "10.0;10.3;12.0;12.1+PTX"),
    ("Blackwell+Tegra", "11.0"),
];

/// Turing to Blackwell, as far as nvcc `knows` them. A binary also serves later minor versions, and
/// the PTX later majors. 11.0 exists only beside an Arm processor.
pub fn common(knows: &[u32], is_arm: bool) -> String {
    let wanted = [75, 80, 86, 90, 100, 110, 120].into_iter().filter(|&arch| is_arm || arch != 110);
    with_ptx(wanted.filter(|arch| knows.contains(arch)))
}

/// The GPUs that are `present`. One that is newer than nvcc gets the newest that nvcc `knows`.
pub fn native(knows: &[u32], present: &[u32]) -> String {
    let newest = knows.iter().copied().max().unwrap_or(u32::MAX);
    with_ptx(present.iter().map(|&arch| arch.min(newest)))
}

fn with_ptx(architectures: impl Iterator<Item = u32>) -> String {
    let sorted = BTreeSet::from_iter(architectures);
    Vec::from_iter(sorted.iter().map(u32::to_string)).join(";") + "+PTX"
}

/// nvcc's flags for a list of numbers such as `8.6` or `9.0a`, and of families' names.
pub fn flags(list: &str) -> Result<BTreeSet<String>> {
    let mut found = BTreeSet::new();
    for entry in list.split([';', ',', ' ']).filter(|entry| !entry.is_empty()) {
        let name = entry.trim_end_matches("+PTX");
        if let Some((_, members)) = FAMILIES.iter().find(|(family, _)| *family == name) {
            for member in members.split(';') {
                found.extend(flags(&entry.replace(name, member))?);
            }
            continue;
        }
        let arch = name.replace('.', "");
        match arch.trim_end_matches(['a', 'f']).parse::<u32>() {
            Ok(75..) => found.insert(format!("-gencode=arch=compute_{arch},code=sm_{arch}")),
            _ => bail!(
                "TORCH_CUDA_ARCH_LIST: expected native, or numbers from 7.5 and families from \
                 Turing on, got {entry:?}"
            ),
        };
        if name != entry {
            found.insert(format!("-gencode=arch=compute_{arch},code=compute_{arch}"));
        }
    }
    Ok(found)
}
