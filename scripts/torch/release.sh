#!/usr/bin/env bash
# Prints the release of a torch folder, such as 2.11. Importing torch would take seconds.
set -euo pipefail
header=$1/include/torch/headeronly/version.h
[[ -f $header ]] || header=$1/include/torch/csrc/api/include/torch/version.h
sed -nE 's/^#define TORCH_VERSION_M(AJ|IN)OR //p' "$header" | paste -sd.
