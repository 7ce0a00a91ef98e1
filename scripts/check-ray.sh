#!/usr/bin/env bash
# Tests examples/ray_batch.py on a local Ray with two workers, with usage statistics off.
# It runs in namespaces of its own, so it has only loopback and leaves no process behind.
# It needs Linux, iproute2, and a `python3` that has: pip install . "ray[data]" pytest
set -euo pipefail
cd "$(dirname "$0")/.."

# The last keeps Ray on loopback, on Linux too, where it would look for a route outside.
export RAY_USAGE_STATS_ENABLED=0 RAY_ADDRESS=local RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0
exec unshare --map-root-user --net --pid --fork --kill-child --mount-proc \
  sh -c 'ip link set lo up && python3 -m pytest --quiet -p no:cacheprovider bindings/tests/on_ray.py'
