"""Proves and times kgdial on this machine's GPU, and writes report.json and report.md."""

import argparse
import json
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness import proofs, tables, timings
from harness.command import Deadline, Failure, Kgdial, note, output
from harness.proofs import Corpus, Section
from harness.setup import PRECISIONS, Setup

BUNDLE = Path(__file__).resolve().parent
PARTS = {
    "check": "Every op against the f64 reference",
    "sanitizer": "Under compute-sanitizer",
    "accuracy": "Training and evaluation, against the CPU's",
    "timings": "Each job and op",
    "twins": "Against PyTorch",
}
# The quick ones come first, so that training gets the time that they leave.
JOBS = ["lstm", "relation-attention", "hinge-rank", "mean-field", "ikg-1024", "transe"]
JOBS += ["turn-paper", "turn-default", "eval-paper", "eval-default"]
JOBS += [f"train-{it}-{batch}" for it in ("paper", "default") for batch in (10, 1024)]
REHEARSED_JOBS = ["train-default-2", "turn-paper", "hinge-rank", "ikg-1"]
# Kept back for writing the report.
SPARE_SECONDS = 10


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (default: all)")
    add("--out", type=Path, default=Path(), help="the folder for the report")
    add(
        "--minutes",
        type=float,
        default=8,
        help="what is unfinished by then is reported as such",
    )
    add(
        "--precision",
        choices=PRECISIONS,
        default="f32",
        help="of both sides in the twins part",
    )
    add("--jobs", nargs="+", metavar="JOB", help="as `kgdial bench` names them")
    add("--kgdial", type=Path, default=BUNDLE / "kgdial", help="the binary")
    add(
        "--rehearse",
        action="store_true",
        help="tiny sizes and twins on the CPU, for emulators",
    )
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part is named {min(unknown)}")
    return options


def bundled(name: str) -> Path | None:
    """The file or folder that `scripts/gpu-bundle.sh` was given for this purpose."""
    return next((BUNDLE / "data" / name).glob("*"), None)


class Report:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options, self.folder, self.started = options, folder, time.monotonic()
        self.deadline = Deadline.after(60 * options.minutes - SPARE_SECONDS)
        self.wanted = options.parts or list(PARTS)
        self.jobs = options.jobs or (REHEARSED_JOBS if options.rehearse else JOBS)
        self.seconds = 0 if options.rehearse else 0.3
        self.sections: dict[str, Section] = {}
        threads = 1 if options.rehearse else min(os.cpu_count() or 1, 8)
        setup = Setup(folder / "data", "cpu", threads)
        self.cpu = Kgdial(
            options.kgdial.resolve(), setup, 0.0001 if options.rehearse else 1
        )
        self.cuda = {it: self.cpu.on("cuda", it) for it in PRECISIONS}
        self.devices = [self.cuda["f32"], self.cuda["bf16"], self.cpu.on("wgpu")]
        on_card = replace(
            setup, device="cuda", precision=options.precision, compile=True
        )
        self.twins = setup if options.rehearse else on_card
        self.machine = self._machine()

    def _machine(self) -> dict[str, str]:
        def answer(*command: object) -> str:
            try:
                return output(command, self.deadline.share(0.05))
            except Failure as failure:
                return f"unknown ({failure})"

        commit = BUNDLE / "COMMIT"
        return {
            "card": answer(
                "nvidia-smi", "--query-gpu=name,memory.total", "--format=csv,noheader"
            ),
            "driver": answer(
                "nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"
            ),
            "commit": commit.read_text().strip()
            if commit.exists()
            else "unknown (not a bundle)",
            "devices": answer(self.cpu.binary, "devices"),
        }

    def _accuracy(self, deadline: Deadline) -> Section:
        data, rehearse = self.cpu.setup.data, self.options.rehearse
        corpus = Corpus(
            graph=bundled("graph") or data / "graph.tsv",
            train=bundled("train") or data / "dialogs.jsonl",
            test=bundled("test"),
            catalog=bundled("catalog") or data / "catalog.tsv",
            calls=bundled("calls")
            or proofs.generated_calls(data, 8 if rehearse else 1024),
        )
        flags: list[object] = [
            "--epochs",
            1 if rehearse else 2,
            "--embedding-epochs",
            1,
        ]
        if rehearse:
            flags += [
                "--questions",
                0,
                "--entity-size",
                16,
                "--word-size",
                16,
                "--hidden-size",
                16,
            ]
        return proofs.accuracy(
            self.cpu, self.devices, corpus, flags, self.folder, deadline
        )

    def _part(self, name: str, run: Callable[[], Section]) -> None:
        if name not in self.wanted:
            return
        note(f"{name} starts at {time.monotonic() - self.started:.0f} s")
        try:
            self.sections[name] = run()
        except Exception as error:  # noqa: BLE001
            traceback.print_exc()
            self.sections[name] = Section(
                "", None, [f"{type(error).__name__}: {error}"]
            )

    def run(self) -> None:
        rehearse, wanted = self.options.rehearse, set(self.wanted)
        early = self.deadline.share(0.3 if wanted & {"timings", "twins"} else 1)
        checked = [*self.cuda.values(), self.cpu.on("wgpu")]

        def after(needed: Future[None], run: Callable[[], Section]) -> Section:
            needed.result()
            return run()

        def generate() -> None:
            if wanted - {"check", "sanitizer"}:
                self.cpu.generate(early)

        def export() -> None:
            generated.result()
            # The whole twins part rests on this, so it may run late.
            self.cpu.export(self.deadline.share(0.6))
            if self.twins.compile:
                timings.compile_ahead(self.twins, self.jobs, early)

        with ThreadPoolExecutor(len(PARTS)) as pool:
            generated = pool.submit(generate)
            exported = pool.submit(export) if "twins" in wanted else generated
            pool.submit(
                self._part, "check", lambda: proofs.check(checked, rehearse, early)
            )
            pool.submit(
                self._part,
                "sanitizer",
                lambda: proofs.sanitizer(self.devices[:2], early),
            )
            self._part(
                "accuracy", lambda: after(generated, lambda: self._accuracy(early))
            )
        self.write()

        cuda = self.cuda[self.options.precision]
        # The twins part times its own device.
        others = [it for it in self.devices if it != cuda or "twins" not in wanted]
        middle = self.deadline.share(0.35 if "twins" in wanted else 1)
        ours = partial(timings.ours, others, self.jobs, self.seconds, middle)
        self._part("timings", lambda: after(generated, ours))
        self.write()
        twins = partial(
            timings.against_twins,
            cuda,
            self.twins,
            self.jobs,
            self.seconds,
            self.deadline,
        )
        self._part("twins", lambda: after(exported, twins))
        self.write()

    def failures(self) -> list[list[str]]:
        return [
            [name, it] for name, part in self.sections.items() for it in part.failures
        ]

    def write(self) -> None:
        about = {**self.machine, "seconds": f"{time.monotonic() - self.started:.0f}"}
        sections = {
            name: self.sections[name] for name in PARTS if name in self.sections
        }
        text = tables.paragraphs(
            "# kgdial's GPU report",
            "**This is a rehearsal. Its times say nothing of any GPU.**"
            * self.options.rehearse,
            tables.table(
                ["", "This run"], [[name.title(), it] for name, it in about.items()]
            ),
            tables.table(["Part", "Failure"], self.failures())
            if self.failures()
            else "Nothing failed.",
            *(
                tables.paragraphs(f"## {PARTS[name]}", it.markdown)
                for name, it in sections.items()
            ),
        )
        parts = {
            name: {"failures": it.failures, "results": it.results}
            for name, it in sections.items()
        }
        everything = {**about, "rehearsal": self.options.rehearse, "parts": parts}
        (self.options.out / "report.json").write_text(json.dumps(everything) + "\n")
        (self.options.out / "report.md").write_text(text + "\n", "utf-8")


def main() -> None:
    options = arguments()
    options.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        report = Report(options, Path(folder))
        report.run()
    print(f"{options.out / 'report.md'}: {len(report.failures())} failures")
    sys.exit(bool(report.failures()))


if __name__ == "__main__":
    main()
