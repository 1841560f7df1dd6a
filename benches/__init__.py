"""The benchmarks: `compare` in Python and `speed` in Rust, both on the inputs of `workloads`."""
