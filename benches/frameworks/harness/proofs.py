"""The parts of the GPU report that time nothing, and so can run side by side."""

import json
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from threading import Lock
from typing import Any

from . import tables
from .command import Deadline, Failure, Kgdial, last_words, run

# The recall that a model may lose when it is served on another device.
SERVED_TOLERANCE = 0.005


@dataclass
class Section:
    """A part's share of the report."""

    markdown: str
    results: Any
    failures: list[str] = field(default_factory=list)


def label(kgdial: Kgdial) -> str:
    return f"{kgdial.setup.device} {kgdial.setup.precision}"


def side_by_side(tasks: dict[str, Callable[[], Any]]) -> dict[str, Any]:
    """A task that fails gives `{"error": why}`."""

    def attempt(task: Callable[[], Any]) -> Any:
        try:
            return task()
        except Failure as failure:
            return {"error": str(failure)}

    with ThreadPoolExecutor(max(len(tasks), 1)) as pool:
        return dict(zip(tasks, pool.map(attempt, tasks.values()), strict=True))


def _checked(command: list[object], deadline: Deadline) -> dict[str, Any]:
    done = run(command, deadline)
    lines = done.stdout.splitlines()
    reports = [json.loads(it) for it in lines if it.startswith("{")]
    if not reports:
        raise Failure(last_words(done))
    failed = [it for it in reports[0]["cases"] if it["failure"]]
    causes = [f"{it['name']}: {it['failure']}" for it in failed[:3]]
    if done.returncode != 0 and not failed:
        causes = [it for it in lines if not it.startswith("{")][:12] or [
            last_words(done)
        ]
    return {**reports[0], "error": "; ".join(causes)} if causes else reports[0]


def _check_section(commands: dict[str, list[object]], deadline: Deadline) -> Section:
    results = side_by_side(
        {name: partial(_checked, it, deadline) for name, it in commands.items()}
    )
    rows = [
        [
            name,
            it.get("device", ""),
            len(it.get("cases", [])),
            it.get("failed", ""),
            it.get("error", "passed"),
        ]
        for name, it in results.items()
    ]
    failures = [
        f"{name}: {it['error']}" for name, it in results.items() if "error" in it
    ]
    return Section(
        tables.table(["Run", "Device", "Cases", "Failed", "Outcome"], rows),
        results,
        failures,
    )


def check(devices: list[Kgdial], quick: bool, deadline: Deadline) -> Section:
    flags = ["--quick"] * quick
    return _check_section(
        {label(it): it.command("check", *flags) for it in devices}, deadline
    )


def sanitizer(devices: list[Kgdial], deadline: Deadline) -> Section:
    """On the quick cases, which reach every op."""
    if shutil.which("compute-sanitizer") is None:
        return Section("Not run: this machine has no `compute-sanitizer`.", None)
    commands = {
        f"{tool}, {label(it)}": [
            "compute-sanitizer",
            "--tool",
            tool,
            "--error-exitcode",
            9,
            *it.command("check", "--quick"),
        ]
        for tool in ("memcheck", "racecheck", "synccheck")
        for it in devices
    }
    return _check_section(commands, deadline)


@dataclass
class Corpus:
    """What both systems are trained and evaluated on. With no `test`, `train` is split."""

    graph: Path
    train: Path
    test: Path | None
    catalog: Path
    calls: Path


def generated_calls(data: Path, count: int) -> Path:
    """A labelled dialog for each generated state, whose user says two of the goal's three values."""
    dialogs = []
    for line in (data / "states.jsonl").read_text().splitlines()[:count]:
        slots = [
            {it["attribute"]: it["value"]} for it in json.loads(line)["constraints"]
        ]
        goal = {attribute: value for it in slots for attribute, value in it.items()}
        dialogs.append(
            json.dumps({"turns": [{"inform": it} for it in slots[:2]], "goal": goal})
        )
    (data / "calls.jsonl").write_text("\n".join(dialogs))
    return data / "calls.jsonl"


def accuracy(
    cpu: Kgdial,
    devices: list[Kgdial],
    corpus: Corpus,
    walker_flags: list[object],
    folder: Path,
    deadline: Deadline,
) -> Section:
    """Each device trains each system, and evaluates both its own model and the CPU's."""
    locks = {
        (system, it): Lock() for system in ("Walker", "IKG") for it in [cpu, *devices]
    }

    @cache
    def trained(system: str, on: Kgdial) -> Path:
        model = folder / f"{system} {label(on)}.safetensors"
        if system == "IKG":
            on(
                deadline,
                "ikg",
                "train",
                "--graph",
                corpus.catalog,
                "--dialogs",
                corpus.calls,
                "--epochs",
                2,
                "--out",
                model,
            )
        else:
            files = ["--graph", corpus.graph, "--train", corpus.train, "--out", model]
            on(
                deadline,
                "walker",
                "train",
                *files,
                *walker_flags,
                *["--split"] * (corpus.test is None),
            )
        return model

    def score(system: str, trainer: Kgdial, server: Kgdial) -> dict[str, Any]:
        with locks[system, trainer]:
            model = trained(system, trainer)
        if system == "IKG":
            found = server(
                deadline, "ikg", "eval", "--graph", model, "--dialogs", corpus.calls
            )
            return {
                "score": found["coverage"]["1"],
                "count": found["dialogs"],
                "report": found,
            }
        found = server(
            deadline,
            *("walker", "eval", model, "--include-trained"),
            *("--test", corpus.test or corpus.train),
        )
        return {
            "score": found["target_recall"]["5"],
            "count": found["turns"],
            "report": found,
        }

    pairs = [(cpu, cpu), *((cpu, it) for it in devices), *((it, it) for it in devices)]
    runs = {
        f"{system}, trained on {label(trainer)}, evaluated on {label(server)}": (
            system,
            trainer,
            server,
        )
        for system in ("Walker", "IKG")
        for trainer, server in pairs
    }
    results = side_by_side({name: partial(score, *it) for name, it in runs.items()})
    rows, failures = [], []
    reference: dict[str, Any] = {}
    for name, (system, trainer, server) in runs.items():
        found = results[name]
        reference = found if server == cpu else reference
        if "error" not in found and "error" not in reference:
            found["gap"] = found["score"] - reference["score"]
            # Two trainings differ by chance: this is three standard errors at most.
            allowed = (
                SERVED_TOLERANCE + 1 / found["count"]
                if trainer == cpu
                else 1.5 / found["count"] ** 0.5
            )
            if abs(found["gap"]) > allowed:
                found["error"] = (
                    f"more than {100 * allowed:.1f} points from the CPU's figure"
                )
        figures = [
            f"{100 * found[it]:.2f}" if it in found else "" for it in ("score", "gap")
        ]
        rows.append(
            [system, label(trainer), label(server), *figures, found.get("error", "")]
        )
        failures += [f"{name}: {found['error']}"] if "error" in found else []
    headings = [
        "System",
        "Trained on",
        "Evaluated on",
        "Score, %",
        "From the CPU's",
        "Fault",
    ]
    legend = f"The score is the Walker's target recall@5 on `{(corpus.test or corpus.train).name}`, or the IKG's coverage@1 on its training calls."
    return Section(
        tables.paragraphs(legend, tables.table(headings, rows)), results, failures
    )
