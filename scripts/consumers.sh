#!/usr/bin/env bash
# Builds tests/consumers/rust as a user would, outside the crate. Run it through `make consumers`.
#
# Usage: consumers.sh WORKSPACE OUT. It leaves in OUT the program rust, in OUT/repository a git
# repository of the working tree, which that depends on, and the inference example.
set -euo pipefail
workspace=$(realpath "$1")
mkdir -p "$2"
out=$(realpath "$2")
cd "$(dirname "${BASH_SOURCE[0]}")/.."

git init --quiet --bare "$out/repository"
snapshot=(git --git-dir="$out/repository" --work-tree=. -c user.name=test -c user.email=test@localhost)
"${snapshot[@]}" add --all
"${snapshot[@]}" diff --cached --quiet || "${snapshot[@]}" commit --quiet --message=Snapshot

project=$(mktemp -d)
trap 'rm -rf "$project"' EXIT
sources=$PWD/tests/consumers/rust
cp -r "$sources/src" "$workspace/Cargo.lock" "$project"
cat >"$project/Cargo.toml" <<EOF
[package]
name = "consumer"
edition = "2024"

[dependencies]
$(grep '^tch = ' "$workspace/Cargo.toml")
tch-neighbors = { git = "file://$out/repository" }
EOF
cd "$workspace"
# The same lock file and target folder spare a second build of torch-sys.
# A dependant's `cargo run` must find libtorch by itself.
env -u LD_LIBRARY_PATH cargo run --release --manifest-path "$project/Cargo.toml" \
    --target-dir "$workspace/target"
cp "$workspace/target/release/consumer" "$out/rust"
if grep -q cudarc "$project/Cargo.lock"; then
    echo "tch-neighbors brings in cudarc, whose features would clash with a dependant's" >&2
    exit 1
fi

# With the manual's build script, the program must start without cargo too.
cp "$sources/build.rs" "$project"
cargo build --release --manifest-path "$project/Cargo.toml" --target-dir "$workspace/target"
env -u LD_LIBRARY_PATH "$workspace/target/release/consumer"

cargo build --release --workspace --example torchscript_inference
cp target/release/examples/torchscript_inference "$out/inference"
