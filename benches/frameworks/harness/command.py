"""Runs the `kgdial` command."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .setup import Setup

# The dialogs whose turns both sides search.
SEARCHED_DIALOGS = 400
# Taken before any twin's settings enter this process's environment.
ENVIRONMENT = dict(os.environ)


class Failure(Exception):
    """One measurement failed, which stops no other."""


@dataclass(frozen=True)
class Deadline:
    at: float

    @staticmethod
    def after(seconds: float) -> "Deadline":
        return Deadline(time.monotonic() + seconds)

    def left(self) -> float:
        return max(self.at - time.monotonic(), 0.0)

    def share(self, part: float) -> "Deadline":
        """One that ends after this part of the time that is left."""
        return Deadline.after(self.left() * part)


def note(text: str) -> None:
    # One write keeps the lines of threads apart.
    print(f"{text}\n", end="", file=sys.stderr, flush=True)


def run(
    command: Sequence[object], deadline: Deadline
) -> subprocess.CompletedProcess[str]:
    words = [str(it) for it in command]
    try:
        return subprocess.run(
            words,
            capture_output=True,
            text=True,
            errors="replace",
            env=ENVIRONMENT,
            timeout=deadline.left(),
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise Failure("out of time") from None
    except OSError as error:
        raise Failure(f"{words[0]}: {error.strerror}") from None


def output(command: Sequence[object], deadline: Deadline) -> str:
    done = run(command, deadline)
    if done.returncode != 0:
        raise Failure(last_words(done))
    return done.stdout.strip()


def last_words(done: subprocess.CompletedProcess[str]) -> str:
    return (done.stderr or done.stdout).strip()[
        -500:
    ] or f"exit status {done.returncode}"


@dataclass(frozen=True)
class Kgdial:
    binary: Path
    setup: Setup
    # Of new data, and of the work that measures the ceilings.
    scale: float

    def on(self, device: str, precision: str = "f32") -> "Kgdial":
        return replace(
            self, setup=replace(self.setup, device=device, precision=precision)
        )

    def command(self, *arguments: object) -> list[object]:
        setup = self.setup
        common = ["--device", setup.device, "--precision", setup.precision, "--json"]
        return [self.binary, *arguments, *common, "--threads", setup.threads]

    def __call__(self, deadline: Deadline, *arguments: object) -> Any:
        """What it prints last, as JSON."""
        lines = output(self.command(*arguments), deadline).splitlines()
        return json.loads(lines[-1]) if lines else None

    def generate(self, deadline: Deadline) -> None:
        """Writes the data, unless it is there."""
        data = self.setup.data
        if not (data / "kernels.safetensors").exists():
            note(f"Writing data to {data}")
            self.on("cpu")(
                deadline, "bench", "data", "--out", data, "--scale", self.scale
            )

    def export(self, deadline: Deadline) -> None:
        """Writes what the twins read, unless this binary already has."""
        data, searched = self.setup.data, self._searched()
        if searched.exists() and searched.stat().st_mtime > self.binary.stat().st_mtime:
            return
        note(f"Exporting to {self.setup.exports}")
        flags = [
            "--data",
            data,
            "--out",
            self.setup.exports,
            "--searched",
            SEARCHED_DIALOGS,
        ]
        self.on("cpu")(deadline, "bench", "export", *flags)
        dialogs = (data / "dialogs.jsonl").read_bytes().splitlines(keepends=True)
        searched.write_bytes(b"".join(dialogs[:SEARCHED_DIALOGS]))

    def _searched(self) -> Path:
        return self.setup.exports / "searched.jsonl"

    def bench_arguments(self, job: str, seconds: float) -> list[object]:
        arguments = [
            "bench",
            "run",
            job,
            "--data",
            self.setup.data,
            "--seconds",
            seconds,
        ]
        if job.startswith(("turn", "eval")) and self._searched().exists():
            arguments += ["--dialogs", self._searched()]
        return arguments

    def bench(self, job: str, seconds: float, deadline: Deadline) -> dict[str, Any]:
        arguments = self.bench_arguments(job, seconds)
        report: dict[str, Any] = self(deadline, *arguments, "--ops", "--no-ceilings")[
            "jobs"
        ][0]
        return report

    def describe(self, deadline: Deadline) -> dict[str, Any]:
        """The device's name, and its measured ceilings."""
        found = self(
            deadline, *self.bench_arguments("hinge-rank", 0), "--scale", self.scale
        )
        return {"device": found["device"], "ceilings": found["ceilings"]}

    def peak_memory(self, job: str, seconds: float) -> int:
        """Of the host, in bytes."""
        command = self.command(*self.bench_arguments(job, seconds), "--no-ceilings")
        words = [str(it) for it in command]
        with subprocess.Popen(
            words, stdout=subprocess.DEVNULL, env=ENVIRONMENT
        ) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            raise Failure(f"{job} failed")
        return resident_bytes(usage.ru_maxrss)


def resident_bytes(max_rss: int) -> int:
    return max_rss if sys.platform == "darwin" else 1024 * max_rss
