"""The inputs of both benchmarks, by name."""
