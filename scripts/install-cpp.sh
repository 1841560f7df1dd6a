#!/usr/bin/env bash
# Usage: install-cpp.sh LIBRARY PREFIX. Installs the header and the CMake package beside a library
# that was built for $LIBTORCH. Run it through `make install-cpp`.
set -euo pipefail
root=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
package=$2/lib/tch_neighbors

mkdir -p "$package" "$2/include"
cp -r "$root/cdylib/include/." "$2/include"
cp -r "$root/cdylib/cmake" "$package"
install "$1" "$package"

version=$(sed -nE 's/^version = "(.*)"/\1/p' "$root/Cargo.toml")
torch=$("$root/scripts/torch/release.sh" "$LIBTORCH")
cuda=false
! grep -qaF libtorch_cuda.so <(readelf --dynamic "$1") || cuda=true
echo "{\"version\": \"$version\", \"torch\": \"$torch\", \"cuda\": $cuda}" >"$package/build.json"
echo "Installed for libtorch $torch. Give CMake -DCMAKE_PREFIX_PATH=$2"
