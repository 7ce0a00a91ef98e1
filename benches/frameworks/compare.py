"""Times kgdial and its twins in turns, and prints the table of docs/performance.md."""

import argparse
import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from harness import chart, tables
from harness.command import Deadline, Failure, Kgdial, output
from harness.comparison import WITHOUT_TWIN, compare, peak_memory
from harness.setup import PRECISIONS, Setup
from harness.twin import Twin

ROOT = Path(__file__).resolve().parents[2]
PAGE = ROOT / "docs/performance.md"
JOBS = [
    *(
        f"train-{preset}-{batch}"
        for preset in ("paper", "default")
        for batch in (10, 256)
    ),
    *(f"{job}-{preset}" for job in ("turn", "eval") for preset in ("paper", "default")),
    *(
        "ikg-1",
        "ikg-64",
        "transe",
        "lstm",
        "relation-attention",
        "hinge-rank",
        "mean-field",
    ),
    *WITHOUT_TWIN,
]
MEMORY_JOBS = ["train-paper-256", "train-default-256"]
PATIENCE_SECONDS = 7200


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "jobs",
        nargs="*",
        metavar="JOB",
        default=JOBS,
        help="as `kgdial bench` names them (default: all)",
    )
    add(
        "--kgdial", type=Path, default=ROOT / "target/release/kgdial", help="the binary"
    )
    add(
        "--data",
        type=Path,
        default=ROOT / "target/bench-data",
        help="the data's folder, which is written if it is new",
    )
    add(
        "--scale",
        type=float,
        default=1.0,
        help="the size of new data, as a multiple of the papers'",
    )
    add("--device", default="cpu", help="cpu, cuda or cuda:N")
    add("--precision", choices=PRECISIONS, default="f32")
    add("--threads", type=int, default=os.cpu_count())
    add(
        "--rounds",
        type=int,
        choices=range(1, 100),
        metavar="N",
        default=3,
        help="turns for each side",
    )
    add("--seconds", type=float, default=1.0, help="the least length of a turn")
    add(
        "--compile",
        action="store_true",
        help="also try torch.compile for training, which takes minutes",
    )
    add("--plain", action="store_true", help="also try untuned variants")
    add(
        "--share-sentences",
        action="store_true",
        help="let the twins encode a sentence once for a batch, as kgdial does",
    )
    add("--json", type=Path, metavar="FILE", help="write every measurement there")
    add(
        "--publish",
        action="store_true",
        help="put these jobs' results in docs/performance.md",
    )
    return parser.parse_args()


def measure(options: argparse.Namespace) -> dict[str, Any]:
    setup = Setup(
        options.data,
        options.device,
        options.threads,
        options.precision,
        options.compile,
        options.plain,
        options.share_sentences,
    )
    kgdial = Kgdial(options.kgdial, setup, options.scale)
    deadline = Deadline.after(PATIENCE_SECONDS)
    kgdial.generate(deadline)
    kgdial.export(deadline)
    results = {**kgdial.describe(deadline), "precision": setup.precision}
    with Twin(setup) as twin:
        results["versions"] = twin(deadline, "versions")
        rows = [
            compare(kgdial, twin, job, options.rounds, options.seconds, deadline)
            for job in options.jobs
        ]
    for row in rows:
        if row["job"] in MEMORY_JOBS and row["twin"]:
            row["memory"] = peak_memory(kgdial, row, options.seconds, deadline)
    return {**results, "rows": rows}


def markdown(results: dict[str, Any]) -> str:
    rows, ceilings = results["rows"], results["ceilings"]
    return tables.paragraphs(
        f"{tables.device(results)}\nBoth sides are in {results['precision']}, and the twins use {tables.versions(results['versions'])}.",
        tables.comparison(rows, ceilings),
        tables.memory(rows),
        tables.errors(rows),
    )


def publish(results: dict[str, Any]) -> None:
    """A job that was not run keeps its row, if that is from the same device and libraries."""
    stored, rows = PAGE.with_suffix(".json"), {}
    earlier = json.loads(stored.read_text()) if stored.exists() else {}
    if all(
        earlier.get(it) == results[it] for it in ("device", "precision", "versions")
    ):
        rows = {row["job"]: row for row in earlier["rows"]}
    commit = output(
        ["git", "-C", ROOT, "rev-parse", "--short", "HEAD"], Deadline.after(60)
    )
    for row in results["rows"]:
        ours = [
            {key: it for key, it in report.items() if key != "ops"}
            for report in row["ours"]
        ]
        rows[row["job"]] = {**row, "ours": ours, "commit": commit}
    results = {
        **results,
        "rows": [rows[job] for job in dict.fromkeys([*JOBS, *rows]) if job in rows],
    }
    stored.write_text(json.dumps(results) + "\n")

    lines = [line for row in results["rows"] for line in tables.lines(row)]
    picture = chart.svg(lines, "kgdial's speed, as a multiple of the fastest twin's")
    PAGE.with_suffix(".svg").write_text(picture, "utf-8")
    before, _, after = re.split(
        "(?s)(?<=<!-- results -->\n)(.*)(?=<!-- end of results -->)",
        PAGE.read_text("utf-8"),
    )
    PAGE.write_text(f"{before}{markdown(results)}\n{after}", "utf-8")


def main() -> None:
    options = arguments()
    try:
        results = measure(options)
        print(markdown(results))
        if options.json:
            options.json.write_text(json.dumps(results) + "\n")
        if any(row["errors"] for row in results["rows"]):
            raise Failure(
                "some jobs or variants failed"
                + ", so nothing is published" * options.publish
            )
        if options.publish:
            publish(results)
    except Failure as failure:
        sys.exit(f"error: {failure}")


if __name__ == "__main__":
    main()
