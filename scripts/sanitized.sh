#!/usr/bin/env bash
# Runs a command on the CUDA emulator under ASan and UBSan, once in each thread order:
#   scripts/sanitized.sh target/debug/kgdial check --device cuda
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
make --silent --jobs "$(nproc)" -C "$root/tests/cuda_emulator" KIND=sanitized

# The command is not built with ASan, whose runtime must still be the first library to load.
sanitized=(
  env "LD_LIBRARY_PATH=$root/target/cuda-emulator/sanitized"
  "LD_PRELOAD=$(g++ -print-file-name=libasan.so) $(g++ -print-file-name=libstdc++.so)"
  ASAN_OPTIONS=detect_leaks=0:detect_stack_use_after_return=0
)
"${sanitized[@]}" "$@"
"${sanitized[@]}" KGDIAL_EMULATOR_REVERSE=1 "$@"
