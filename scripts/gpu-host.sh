#!/usr/bin/env bash
# Runs the packed binaries on a GPU host that has torch but no Rust.
# `make pack` installs this script as dist/run.sh.
set -euo pipefail

dist=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
failures=()
host_library_path=${LD_LIBRARY_PATH:-}

usage() {
    cat <<EOF
Usage: $0 [COMMAND [ARGS...]]

  (no command)              test, python, sanitize, bench and every example
  test [ARGS]               the tests; a missing GPU is a failure
  python [ARGS]             the Python tests, on the wheel; -m "not slow" leaves out compiling
  sanitize [ARGS]           memcheck, then racecheck
  memcheck [ARGS]           the suite, at small sizes, under compute-sanitizer's memcheck
  racecheck [ARGS]          the same under racecheck
  memcheck-uncached [ARGS]  memcheck without torch's caching allocator, whose large blocks hide
                            overruns; slower, and unable to capture CUDA graphs
  bench [ARGS]              the benchmark
  compare [ARGS]            the Python package, timed beside other libraries
  example NAME [ARGS]       one example

ARGS go to the binary, or to pytest. PYTHON names the interpreter that has torch (default: python3).
EOF
}

die() {
    echo "$0: $*" >&2
    exit 2
}

use_host_torch() {
    local python=${PYTHON:-python3} torch
    # Importing torch would take seconds; finding it is instant.
    torch=$("$python" -c '
import importlib.util, sys
spec = importlib.util.find_spec("torch")
print(spec.submodule_search_locations[0]) if spec else sys.exit(1)
') || die "$python has no torch; set PYTHON to an interpreter that has"
    export LD_LIBRARY_PATH="$torch/lib:$torch/../nvidia/cu13/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
    export TCH_NEIGHBORS_REQUIRE_GPU=1
}

# Carries on after a failure, so that one visit to the host shows everything that is wrong.
step() {
    local name=$1
    shift
    echo "== $name" >&2
    "$@" || failures+=("$name")
}

run_tests() {
    local binary
    for binary in "$dist"/tests/*; do
        step "test ${binary##*/}" "$binary" "$@"
    done
}

# Without LD_LIBRARY_PATH's help, as for a user.
run_python() (
    local site
    site=$(mktemp -d)
    trap 'rm -rf "$site"' EXIT
    cd "$dist/python" || exit
    "${PYTHON:-python3}" -m zipfile --extract target/wheels/*.whl "$site" || exit
    [[ ! -d target/consumers ]] || export TCH_NEIGHBORS_CONSUMERS=$PWD/target/consumers
    LD_LIBRARY_PATH=$host_library_path PYTHONPATH=$site${PYTHONPATH:+:$PYTHONPATH} \
        TCH_NEIGHBORS_DATA=$dist/data "${PYTHON:-python3}" -m pytest -p no:cacheprovider "$@"
)

run_sanitizer() {
    local tool=$1
    shift
    # Left out: tests without a GPU, tests that depend on timing or size, and those that provoke
    # CUDA errors on purpose.
    local skipped=(--skip=::cpu --skip=::timed_ --skip=::large_ --skip=::refused_ --skip=processes::)
    step "$tool" env PATH="$PATH:${CUDA_HOME:-/usr/local/cuda}/bin" TCH_NEIGHBORS_TEST_SCALE=small \
        compute-sanitizer --tool "$tool" --error-exitcode 1 --kernel-name kns=tchn \
        "$dist/tests/suite" "${skipped[@]}" "$@"
}

run_sanitizers() {
    run_sanitizer memcheck "$@"
    run_sanitizer racecheck "$@"
}

run_bench() {
    step bench env PYTHONPATH="$dist/python${PYTHONPATH:+:$PYTHONPATH}" "$dist/benches/speed" "$@"
}

run_compare() (
    local site wheel
    site=$(mktemp -d)
    trap 'rm -rf "$site"' EXIT
    for wheel in "$dist"/python/target/{wheels,peers}/*.whl; do
        "${PYTHON:-python3}" -m zipfile --extract "$wheel" "$site" || exit
    done
    [[ ! -f $dist/data/5dfr_solv-cube_equil.pdb ]] || set -- --data "$dist/data" "$@"
    PYTHONPATH=$site:$dist/python${PYTHONPATH:+:$PYTHONPATH} \
        "${PYTHON:-python3}" -m benches.compare "$@"
)

run_example() {
    local name=${1:-}
    [[ -f $dist/examples/$name ]] || die "expected one of these examples: $(ls -m "$dist/examples")"
    step "example $name" "$dist/examples/$name" "${@:2}"
}

run_all() {
    local binary
    run_tests
    step python run_python
    run_sanitizers
    run_bench
    for binary in "$dist"/examples/*; do
        run_example "${binary##*/}"
    done
}

command=${1:-all}
if [[ $command == -h || $command == --help ]]; then
    usage
    exit
fi
[[ -d $dist/tests ]] || die "no binaries beside this script; run 'make pack' and use dist/run.sh"
use_host_torch

case $command in
    all) run_all ;;
    test) run_tests "${@:2}" ;;
    python) step python run_python "${@:2}" ;;
    sanitize) run_sanitizers "${@:2}" ;;
    memcheck | racecheck) run_sanitizer "$@" ;;
    memcheck-uncached) PYTORCH_NO_CUDA_MEMORY_CACHING=1 run_sanitizer memcheck "${@:2}" ;;
    bench) run_bench "${@:2}" ;;
    compare) step compare run_compare "${@:2}" ;;
    example) run_example "${@:2}" ;;
    *) die "unknown command '$command'; try --help" ;;
esac

if ((${#failures[@]} > 0)); then
    printf 'FAILED: %s\n' "${failures[@]}" >&2
    exit 1
fi
