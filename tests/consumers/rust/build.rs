//! Lets the program start without cargo, as docs/installing.md describes.

fn main() {
    let folder = std::env::var("DEP_TCH_NEIGHBORS_LIBTORCH_LIB").unwrap();
    println!("cargo::rustc-link-arg=-Wl,-rpath,{folder}");
}
