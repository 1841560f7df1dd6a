#!/usr/bin/env bash
# Usage: test-portable-wheel.sh WHEEL. Tries it beside the oldest and the newest torch that it serves,
# and beside a CPU-only one. That comes from conda-forge, through micromamba, since PyPI has none.
set -euo pipefail
scripts=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
environments=${ENVIRONMENTS:-$scripts/../target/environments}
cpu_release=${CPU_RELEASE:-2.14}
mapfile -t releases < <(cut -d' ' -f1 "$scripts/torch/releases")

for release in "${releases[0]}" "${releases[-1]}"; do
    [[ -d $environments/$release ]] || "${PYTHON:-python3}" -m venv "$environments/$release"
    "$environments/$release/bin/python" -m pip install --quiet "torch==$release.*"
    "$scripts/try-wheel.sh" "$1" "$environments/$release/bin/python"
done

cpu=$environments/$cpu_release-cpu
[[ -d $cpu ]] || micromamba create --yes --prefix "$cpu" -c conda-forge "pytorch=$cpu_release.*=cpu*" pip
"$scripts/try-wheel.sh" "$1" "$cpu/bin/python"
