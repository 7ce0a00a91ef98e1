"""Runs kgdial, and keeps each result so that an interrupted rebuild goes on where it stopped."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Corpus:
    graph: Path
    # `--split` cuts them into training, validation and test dialogs.
    dialogs: Path


@dataclass(frozen=True)
class Runner:
    kgdial: Path
    work: Path
    corpus: Corpus

    def call(self, *arguments: str | Path, stdin: str = "") -> list[Json]:
        command = [
            self.kgdial,
            *arguments,
            "--json",
            "--device",
            "cpu",
            "--threads",
            "1",
        ]
        done = subprocess.run(
            command, input=stdin, text=True, capture_output=True, check=False
        )
        if done.returncode:
            raise SystemExit(f"{' '.join(map(str, command))}\n{done.stderr}")
        return [json.loads(line) for line in done.stdout.splitlines()]

    def made(self, name: str, *arguments: str | Path) -> Path:
        """The model file that a training command writes."""
        model = self.work / f"{name}.safetensors"
        if not model.exists():
            seconds = self.call(*arguments, "--out", model)[0]["seconds"]
            print(f"{name}: trained in {seconds:.0f} s", flush=True)
        return model

    def embeddings(self, seed: int) -> Path:
        return self.made(
            f"transe-{seed}",
            "embed",
            "train",
            "--graph",
            self.corpus.graph,
            "--seed",
            str(seed),
        )

    def train(self, name: str, *options: str | Path, seed: int = 0) -> Path:
        data = ["--train", str(self.corpus.dialogs), "--split", "--seed", str(seed)]
        if "--from" not in options:
            data += [
                "--graph",
                str(self.corpus.graph),
                "--embeddings",
                str(self.embeddings(seed)),
            ]
        return self.made(name, "walker", "train", *data, *options)

    def evaluate(
        self, model: Path, domain: str | None = None, test: Path | None = None
    ) -> Json:
        kept = model.with_suffix(f".{domain or 'all'}.json")
        if not kept.exists():
            chosen = domains(domain) if domain else []
            result = self.call(
                "walker", "eval", model, "--test", test or self.corpus.dialogs, *chosen
            )
            kept.write_text(json.dumps(result[0]), encoding="utf-8")
        evaluation: Json = json.loads(kept.read_text(encoding="utf-8"))
        return evaluation

    def best_answers(self, model: Path, queries: list[Json]) -> list[Json | None]:
        lines = "".join(json.dumps(query) + "\n" for query in queries)
        replies = self.call(
            "walker", "ask", model, "--input", "-", "--top", "1", stdin=lines
        )
        return [next(iter(reply["answers"]), None) for reply in replies]


def domains(*names: str) -> list[str]:
    return ["--infer-domains", *(f"--domain={name}" for name in names)]
