//! Usage: rust MODEL cpu|cuda [LIBRARY]. Prints what a TorchScript model returns, or tests a `.pt2`.
//! With no arguments it prints the diagnosis, and with `manual` for MODEL it runs the docs' Rust.

mod manual;
mod package;

use std::ffi::{CString, c_char, c_int, c_void};

use tch::{CModule, Device, Tensor};

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
}

const RTLD_NOW: c_int = 2;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    if arguments.len() == 1 {
        println!("{:?}", tch_neighbors::diagnose().problems());
        return Ok(());
    }
    if let Some(library) = arguments.get(3) {
        let path = CString::new(library.as_str())?;
        // SAFETY: the path is a C string.
        assert!(!unsafe { dlopen(path.as_ptr(), RTLD_NOW) }.is_null());
    }
    tch_neighbors::register()?;
    let device = if arguments[2] == "cuda" { Device::Cuda(0) } else { Device::Cpu };
    if arguments[1] == "manual" {
        return manual::run(device);
    }
    if arguments[1].ends_with(".pt2") {
        return Ok(package::test(&arguments[1], device)?);
    }
    let forces = CModule::load_on_device(&arguments[1], device)?.forward_ts::<Tensor>(&[])?;
    assert_eq!(forces.device(), device);
    for value in Vec::<f32>::try_from(forces.flatten(0, -1))? {
        println!("{value}");
    }
    Ok(())
}
