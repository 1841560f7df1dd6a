//! Names the library, and lets it find the torch that is installed beside its Python package.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libtch_neighbors.so");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-rpath,$ORIGIN/../torch/lib");
    // libtorch keeps pointers to the kernels for good, so `dlclose` must not unmap them.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
}
