#!/usr/bin/env bash
# Builds tests/consumers as a user would, outside the crate. Run it through `make consumers`.
#
# Usage: consumers.sh WORKSPACE OUT. It leaves in OUT the programs rust and cpp, and in
# OUT/repository a git repository of the working tree, which the Rust one depends on.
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
cp -r tests/consumers/rust/src "$workspace/Cargo.lock" "$project"
cat >"$project/Cargo.toml" <<EOF
[package]
name = "consumer"
edition = "2024"

[dependencies]
$(grep '^tch = ' "$workspace/Cargo.toml")
tch-neighbors = { git = "file://$out/repository" }
EOF
# The same lock file and target folder spare a second build of torch-sys.
cargo build --release --manifest-path "$project/Cargo.toml" --target-dir "$workspace/target"
cp "$workspace/target/release/consumer" "$out/rust"

if [[ tests/consumers/cpp/main.cpp -nt $out/cpp ]]; then
    "${CXX:-c++}" -std=c++20 -DNDEBUG -isystem "$LIBTORCH/include" tests/consumers/cpp/main.cpp \
        -L"$LIBTORCH/lib" -Wl,--no-as-needed -ltorch -ltorch_cpu -lc10 -ldl -o "$out/cpp"
fi
