"""Says whether CUDA can be used, and if not, what to do."""

import argparse

from ._library import cmake_prefix_path, library_path, operators

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tch_neighbors", description=__doc__)
    parser.add_argument("--cmake-prefix-path", action="store_true", help="print only that folder")
    if parser.parse_args().cmake_prefix_path:
        print(cmake_prefix_path())
    else:
        report, _ = operators._diagnose()
        print(f"library: {library_path()}\n{report}")
