"""Paths, sample data and helpers of the tests."""

import json
import subprocess
from pathlib import Path
from typing import Any

import kgdial
from kgdial.walker_types import TrainOptions

ROOT = Path(__file__).parents[2]
# bindings/stage.sh puts the package in python/, beside the rest of its build.
BUILD = Path(kgdial.__file__).parents[2]
FILMS = ROOT / "examples/data/films.tsv"
DIALOGS = ROOT / "examples/data/dialogs.jsonl"
RESTAURANTS = ROOT / "examples/data/restaurants.csv"

SMALL = TrainOptions(
    entity_size=16, hidden_size=16, word_size=16, epochs=10, questions=100, rate=0.01
)
TINY = SMALL | TrainOptions(epochs=3, questions=20, embedding_epochs=2)


def run(*command: object) -> str:
    """The output of a program that must succeed."""
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def command(*arguments: object) -> Any:
    return json.loads(
        run(BUILD / "kgdial", *arguments, "--json", "--device=cpu", "--threads=1")
    )


def as_json(value: object) -> Any:
    """With lists for tuples, and text for keys."""
    return json.loads(json.dumps(value))
