"""`python -m tch_neighbors` says whether CUDA can be used, and if not, what to do."""

from ._library import library_path, operators

if __name__ == "__main__":
    report, _ = operators._diagnose()
    print(f"library: {library_path()}\n{report}")
