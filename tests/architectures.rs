//! The build script's reading of `TORCH_CUDA_ARCH_LIST`.

#[path = "../build/architectures.rs"]
mod architectures;

use architectures::{common, flags, native};

const NVCC_13: [u32; 9] = [75, 80, 86, 89, 90, 100, 110, 120, 121];

fn codes(list: &str) -> String {
    let flags = flags(list).unwrap();
    Vec::from_iter(flags.iter().map(|flag| flag.split_once(",code=").unwrap().1)).join(" ")
}

#[test]
fn numbers_and_families_give_what_torch_gives() {
    assert_eq!(codes("8.6 9.0a+PTX;8.6"), "sm_86 compute_90a sm_90a");
    assert_eq!(codes("Hopper"), "compute_90 sm_90");
    assert_eq!(codes("Ampere"), "sm_80 compute_86 sm_86");
    assert_eq!(codes("Ampere+PTX"), "compute_80 sm_80 compute_86 sm_86");
    assert_eq!(codes("Blackwell"), "sm_100 sm_103 sm_120 compute_121 sm_121");
    assert_eq!(codes("Blackwell+Tegra"), "sm_110");
}

#[test]
fn an_old_or_unknown_gpu_is_refused_by_name() {
    for entry in ["7.0", "Volta", "9.0x"] {
        let error = flags(entry).unwrap_err().to_string();
        assert!(error.contains("Turing") && error.contains(entry), "{error}");
    }
}

#[test]
fn the_defaults_follow_the_machine_and_nvcc() {
    assert_eq!(common(&NVCC_13, false), "75;80;86;90;100;120+PTX");
    assert_eq!(common(&NVCC_13, true), "75;80;86;90;100;110;120+PTX");
    assert_eq!(common(&NVCC_13[..5], false), "75;80;86;90+PTX");
    assert_eq!(native(&NVCC_13, &[130, 86, 86]), "86;121+PTX");
}
