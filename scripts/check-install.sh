#!/usr/bin/env bash
# Installs kgdial from the packaged crate, from a git URL and from the wheel, and has each train a
# Walker, ask it and query the IKG outside the checkout. Commit first: two of them see only commits.
# With --debug it builds faster. The three builds share target/install, or CARGO_TARGET_DIR.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$checkout/target/install}
profile=release
[[ ${1-} == --debug ]] && profile=dev

rm -rf "$CARGO_TARGET_DIR/package"
cargo package --quiet --locked --no-verify
crate=$(echo "$CARGO_TARGET_DIR"/package/*.crate)
bytes=$(wc -c <"$crate")
echo "The crate has $bytes bytes."
((bytes < 1000000))
cp examples/data/* "$work"
cd "$work"

expect() { tee -a /dev/stderr | grep -F "$1" >/dev/null; }

main_job() {
  "$1" walker train --graph films.tsv --train dialogs.jsonl --out model.safetensors \
    --entity-size 16 --hidden-size 16 --word-size 16 --epochs 5 --questions 100 --rate 0.01
  "$1" walker ask model.safetensors "Who directed Jaws?" --top 1 | expect "Steven Spielberg"
  "$1" ikg query --graph restaurants.csv --want thai --want cheap --top 1 | expect "Lotus Leaf"
  rm model.safetensors
}

echo "== From the packaged crate"
mkdir source
tar -xzf "$crate" -C source --strip-components 1
cargo install --quiet --locked --profile "$profile" --root crate --path source
rm -r source
main_job crate/bin/kgdial

echo "== From a git URL"
cargo install --quiet --locked --profile "$profile" --root git --git "file://$checkout" kgdial
main_job git/bin/kgdial

echo "== From the wheel"
python3 -m venv venv
MATURIN_PEP517_ARGS="--profile $profile" venv/bin/pip wheel --quiet --no-deps "$checkout"
ls kgdial-*-abi3-*.whl
venv/bin/pip install --quiet --no-compile kgdial-*.whl
venv/bin/python -I - <<'PYTHON'
from importlib.resources import files

import kgdial
from kgdial import kernels

sizes = dict(entity_size=16, hidden_size=16, word_size=16, epochs=5, questions=100, rate=0.01)
walker = kgdial.Walker.train("films.tsv", "dialogs.jsonl", **sizes)
assert walker.ask("Who directed Jaws?").answers[0].entity == "Steven Spielberg"
ikg = kgdial.Ikg.open("restaurants.csv")
state = ikg.track({"inform": {"cuisine": "thai", "price": "cheap"}})
assert ikg.rank(state).entities[0].name == "Lotus Leaf"
assert kernels.hinge_rank([[0, 1]], [[1, 0], [0, 1]], [0], [[1]])[0] == [1]
assert all((files(kgdial) / name).is_file() for name in ["py.typed", "_native.pyi"])
PYTHON
echo "== Passed"
