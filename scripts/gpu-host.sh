#!/usr/bin/env bash
# Runs the packed binaries on a GPU host that has torch but no Rust.
# `make pack` installs this script as dist/run.sh.
set -euo pipefail
shopt -s nullglob

dist=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
# Not inside dist/, which must stay small enough to travel.
unpacked=${XDG_CACHE_HOME:-${HOME:-/tmp}/.cache}/tch-neighbors/pack
python=${PYTHON:-python3}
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
  exec PROGRAM [ARGS]       any program, with the package and its peers on PYTHONPATH

ARGS go to the binary, or to pytest. PYTHON names the interpreter that has torch (default: python3).
The first command unpacks the archive into $unpacked.
EOF
}

die() {
    echo "$0: $*" >&2
    exit 2
}

unpack_if_new() {
    local stamp
    stamp=$unpacked/.from-$(cksum <"$dist/pack.tar.xz" | tr ' ' -)
    [[ ! -f $stamp ]] || return 0
    rm -rf "$unpacked"
    # The host is sure to have Python, but not xz.
    "$python" -W ignore -m tarfile --extract "$dist/pack.tar.xz" "$unpacked"
    touch "$stamp"
}

use_host_torch() {
    local torch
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
    for binary in "$unpacked"/tests/*; do
        step "test ${binary##*/}" "$binary" "$@"
    done
}

# Without LD_LIBRARY_PATH's help, as for a user.
run_python() (
    cd "$unpacked/python" || exit
    [[ ! -d target/consumers ]] || export TCH_NEIGHBORS_CONSUMERS=$PWD/target/consumers
    LD_LIBRARY_PATH=$host_library_path PYTHONPATH=$unpacked/wheels${PYTHONPATH:+:$PYTHONPATH} \
        TCH_NEIGHBORS_DATA=$dist/data "$python" -m pytest -p no:cacheprovider "$@"
)

run_sanitizer() {
    local tool=$1
    shift
    # Left out: tests without a GPU, tests that depend on timing or size, and those that provoke
    # CUDA errors on purpose.
    local skipped=(--skip=::cpu --skip=cpu_layouts:: --skip=::timed_ --skip=::large_ --skip=::refused_
        --skip=processes::)
    step "$tool" env PATH="$PATH:${CUDA_HOME:-/usr/local/cuda}/bin" TCH_NEIGHBORS_TEST_SCALE=small \
        compute-sanitizer --tool "$tool" --error-exitcode 1 --kernel-name kns=tchn \
        "$unpacked/tests/suite" "${skipped[@]}" "$@"
}

run_sanitizers() {
    run_sanitizer memcheck "$@"
    run_sanitizer racecheck "$@"
}

with_packages() {
    PYTHONPATH=$unpacked/wheels:$unpacked/peers:$unpacked/python${PYTHONPATH:+:$PYTHONPATH} "$@"
}

run_bench() {
    step bench with_packages "$unpacked/benches/speed" --data "$dist/data" "$@"
}

run_compare() {
    step compare with_packages "$python" -m benches.compare --data "$dist/data" "$@"
}

run_example() {
    local name=${1:-}
    [[ -d $unpacked/examples ]] || die "this pack was made with EXAMPLES=no"
    [[ -f $unpacked/examples/$name ]] || die "expected one of these examples: $(ls -m "$unpacked/examples")"
    step "example $name" "$unpacked/examples/$name" "${@:2}"
}

run_all() {
    local binary
    run_tests
    step python run_python
    run_sanitizers
    run_bench
    for binary in "$unpacked"/examples/*; do
        run_example "${binary##*/}"
    done
}

command=${1:-all}
if [[ $command == -h || $command == --help ]]; then
    usage
    exit
fi
[[ -f $dist/pack.tar.xz ]] || die "no archive beside this script; run 'make pack' and use dist/run.sh"
use_host_torch
unpack_if_new

case $command in
    all) run_all ;;
    test) run_tests "${@:2}" ;;
    python) step python run_python "${@:2}" ;;
    sanitize) run_sanitizers "${@:2}" ;;
    memcheck | racecheck) run_sanitizer "$@" ;;
    memcheck-uncached) PYTORCH_NO_CUDA_MEMORY_CACHING=1 run_sanitizer memcheck "${@:2}" ;;
    bench) run_bench "${@:2}" ;;
    compare) run_compare "${@:2}" ;;
    example) run_example "${@:2}" ;;
    exec) step "${2:?expected a program}" with_packages "${@:2}" ;;
    *) die "unknown command '$command'; try --help" ;;
esac

if ((${#failures[@]} > 0)); then
    printf 'FAILED: %s\n' "${failures[@]}" >&2
    exit 1
fi
