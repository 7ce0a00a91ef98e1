"""The latency of a turn through each interface, as a Markdown table.

    bindings/stage.sh --release
    target/release/kgdial bench data --out bench-data
    PYTHONPATH=target/release/python python3 benches/interfaces/latency.py bench-data

Every interface takes the same turns, each once, in the order of their dialogs. They take a block of
turns each in a shuffled order, so that a change in the machine's speed falls on all alike.
"""

import argparse
import json
import random
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from operator import methodcaller
from pathlib import Path
from statistics import median, quantiles

from front_ends import ROOT, Act, FrontEnd, Outcome, start_all

Turn = Callable[[FrontEnd], Outcome]
BLOCK = 30
"""The first block of each interface only warms it up."""


def walker_turns(data: Path) -> Iterator[Turn]:
    for line in (data / "dialogs.jsonl").read_text("utf-8").splitlines():
        turns = json.loads(line)["turns"]
        said = [turn["text"] for turn in turns]
        for place in range(1, len(turns)):
            if turns[place]["paths"]:
                yield methodcaller("ask", said[place - 1], said[: place - 1])


def ikg_turns(data: Path) -> Iterator[Turn]:
    for line in (data / "states.jsonl").read_text("utf-8").splitlines():
        for place, it in enumerate(json.loads(line)["constraints"]):
            yield methodcaller(
                "track", [Act("inform", it["attribute"], it["value"])], place == 0
            )


def measure(
    front_ends: Mapping[str, FrontEnd], turns: list[Turn]
) -> dict[str, list[float]]:
    seconds: dict[str, list[float]] = {name: [] for name in front_ends}
    rng = random.Random(0)
    for start in range(0, len(turns), BLOCK):
        for name in rng.sample(list(front_ends), len(front_ends)):
            seconds[name] += [
                it(front_ends[name]).seconds for it in turns[start : start + BLOCK]
            ]
    return {name: times[BLOCK:] for name, times in seconds.items()}


def cells(times: list[float], rust: list[float]) -> str:
    ratio = median(own / base for own, base in zip(times, rust, strict=False))
    slow = quantiles(times, n=100, method="inclusive")[94]
    return f"{median(times) * 1e6:,.0f} | {slow * 1e6:,.0f} | {ratio:.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description="Times a turn through each interface.")
    parser.add_argument("data", type=Path, help="a folder from `kgdial bench data`")
    parser.add_argument("--preset", choices=["default", "paper"], default="default")
    parser.add_argument("--turns", type=int, default=1500)
    parser.add_argument("--build", type=Path, default=ROOT / "target/release")
    arguments = parser.parse_args()
    if arguments.turns < BLOCK:
        parser.error(f"--turns must be {BLOCK} or more")
    data, count = arguments.data, BLOCK + arguments.turns

    model = data / f"{arguments.preset}.safetensors"
    with start_all(
        arguments.build.resolve(), model, data / "catalog.tsv"
    ) as front_ends:
        walker = measure(front_ends, list(islice(walker_turns(data), count)))
        tracked = list(islice(ikg_turns(data), count))
        # The command reads the graph again for each turn, so it takes only two blocks.
        command = {"Command": front_ends.pop("Command")}
        ikg = measure(front_ends, tracked) | measure(command, tracked[: 2 * BLOCK])

    print(
        "| Interface | Walker p50, µs | p95 | Over Rust | IKG p50, µs | p95 | Over Rust |"
    )
    print("|---|" + "--:|" * 6)
    for name in walker:
        print(
            f"| {name} | {cells(walker[name], walker['Rust'])} | {cells(ikg[name], ikg['Rust'])} |"
        )


if __name__ == "__main__":
    main()
