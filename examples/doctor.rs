//! Says whether CUDA can be used, and if not, why and what to do.

fn main() {
    println!("{}", tch_neighbors::diagnose());
}
