#!/usr/bin/env bash
# Builds every interface in one go, and lays the Python package out in target/PROFILE/python.
# Arguments go to Cargo. After `cargo test --workspace` it compiles only the two binding crates,
# where maturin would choose other features and compile the library again.
set -euo pipefail
cd "$(dirname "$0")/.."
[[ " $* " == *" --release "* ]] && out=target/release || out=target/debug

PYO3_BUILD_EXTENSION_MODULE=1 cargo build --locked --workspace --lib --bins --examples "$@"
rm -rf "$out/python"
mkdir -p "$out/python"
cp -r bindings/python/kgdial "$out/python"
cp "$out/libkgdial_python.so" "$out/python/kgdial/_native.abi3.so"
