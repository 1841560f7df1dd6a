#!/usr/bin/env bash
# Usage: workspace.sh TORCH [FOLDER]. Prints the folder in which cargo builds for that torch folder.
#
# Each torch needs the tch that torch/releases gives it, and Cargo.lock holds only the first. So any
# other gets a workspace of its own: links to the sources, beside a manifest that asks for its tch.
set -euo pipefail
scripts=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
root=$(dirname "$scripts")
table=$scripts/torch/releases

release=$("$scripts/torch/release.sh" "$1")
tch=$(awk -v release="$release " 'index($0, release) == 1 { print $2 }' "$table")
if [[ -z $tch ]]; then
    echo "torch: expected one of $(cut -d' ' -f1 "$table" | xargs), got $release in $1" >&2
    exit 1
fi
if [[ $# == 1 && $(head -1 "$table") == "$release "* ]]; then
    echo "$root"
    exit
fi

workspace=${2:-$root/target/torch-$release}
mkdir -p "$workspace"
for name in build.rs build cdylib csrc src benches examples tests docs README.md; do
    [[ ! -e $root/$name || -L $workspace/$name ]] || ln -sr "$root/$name" "$workspace/$name"
done
[[ -f $workspace/Cargo.lock ]] || cp "$root/Cargo.lock" "$workspace"
sed -E "s/^(tch|torch-sys) = .*/\1 = \"$tch\"/" "$root/Cargo.toml" >"$workspace/Cargo.toml"

removed=$scripts/torch/removed_in_${release/./_}.h
if [[ -f $removed ]]; then
    mkdir -p "$workspace/.cargo"
    flags="${CXXFLAGS:+$CXXFLAGS }-std=c++20 -include $removed"
    echo "env.CXXFLAGS = { value = '''$flags''', force = true }" >"$workspace/.cargo/config.toml"
fi
echo "$workspace"
