#!/usr/bin/env bash
# Packs the GPU report, for a machine with no cargo and no network. docs/performance.md explains it.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
most_bytes=45000000

fail() {
  echo "error: $1" >&2
  echo "usage: $0 [--out FILE] [--kgdial BINARY] [--graph FILE --train FILE [--test FILE]] [--catalog FILE --calls PATH]" >&2
  exit 1
}

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
bundle=$stage/kgdial-gpu
mkdir "$bundle"
out=$root/target/kgdial-gpu.tar.xz
binary=
while (($#)); do
  (($# >= 2)) || fail "$1 needs a value"
  case $1 in
    --out) out=$2 ;;
    --kgdial) binary=$2 ;;
    --graph | --train | --test | --catalog | --calls)
      rm -rf "$bundle/data/${1#--}"
      mkdir -p "$bundle/data/${1#--}"
      cp -RL --no-preserve=mode -- "$2" "$bundle/data/${1#--}/"
      ;;
    *) fail "unknown option $1" ;;
  esac
  shift 2
done
for needs in graph:train train:graph test:train catalog:calls calls:catalog; do
  [[ ! -e $bundle/data/${needs%:*} || -e $bundle/data/${needs#*:} ]] || fail "--${needs%:*} needs --${needs#*:}"
done

if [[ -z $binary ]]; then
  cargo build --release --locked --manifest-path "$root/Cargo.toml" --target-dir "$root/target" --bin kgdial
  binary=$root/target/release/kgdial
fi
strip -o "$bundle/kgdial" "$binary"
git -C "$root/benches/frameworks" ls-files -z | tar -C "$root/benches/frameworks" --null -T - -c | tar -C "$bundle" -x
cp "$root"/LICENSE-* "$bundle/"
git -C "$root" describe --always --dirty --abbrev=12 >"$bundle/COMMIT"

tar -C "$stage" -c kgdial-gpu | xz -3 >"$stage/bundle"
bytes=$(wc -c <"$stage/bundle")
((bytes < most_bytes)) || fail "the bundle has $bytes bytes, and must stay under $most_bytes; give it less data"
mkdir -p "$(dirname "$out")"
mv "$stage/bundle" "$out"
echo "$out: $bytes bytes. On the GPU machine:"
echo "  tar xf $(basename "$out") && python3 kgdial-gpu/gpu_report.py"
