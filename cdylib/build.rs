//! Names the library, and lets it find the torch that is installed beside its Python package.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libtch_neighbors.so");
    // In the portable wheel each torch release has a folder, below that of the kernels.
    let folders = match std::env::var_os("DEP_TCH_NEIGHBORS_SHARED_KERNELS") {
        Some(_) => "$ORIGIN/..:$ORIGIN/../../torch/lib",
        None => "$ORIGIN/../torch/lib",
    };
    println!("cargo::rustc-link-arg-cdylib=-Wl,-rpath,{folders}");
    // libtorch keeps pointers to the kernels for good, so `dlclose` must not unmap them.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
}
