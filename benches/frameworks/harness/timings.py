"""The parts of the GPU report that time something, and so need the machine to themselves."""

from functools import partial
from typing import Any

from . import tables
from .command import Deadline, Failure, Kgdial, note
from .comparison import COMPILED, compare
from .proofs import Section, label, side_by_side
from .setup import Setup
from .twin import Twin

# Of each job, the slowest ops. The JSON has them all.
SHOWN_OPS = 8
HEADINGS = [
    "Job, or op",
    "p50, or an op's time for one item",
    "p99",
    "Rate",
    "Share of the ceilings",
]


def compile_ahead(setup: Setup, jobs: list[str], deadline: Deadline) -> None:
    """Fills `torch.compile`'s cache on disk, for all jobs at once. The timed run reports any failure."""

    def warm(job: str) -> None:
        with Twin(setup) as twin:
            names = twin(deadline, "variant_names", job)
            for name in [it for it in names if COMPILED in it][-1:]:
                twin(deadline, "trial", job, name)

    compiled = [
        it for it in jobs if it.startswith(("train", "relation", "hinge", "transe"))
    ]
    side_by_side({job: partial(warm, job) for job in compiled})


def _share(deadline: Deadline, tasks_left: int) -> Deadline:
    """Most tasks need much less than an equal share, so each may take two."""
    return deadline.share(2 / (tasks_left + 1))


def _described(
    kgdial: Kgdial, deadline: Deadline, failures: list[str]
) -> dict[str, Any]:
    try:
        return kgdial.describe(deadline)
    except Failure as failure:
        failures.append(f"the ceilings of {label(kgdial)}: {failure}")
        return {"device": "", "ceilings": None}


def ours(
    devices: list[Kgdial], jobs: list[str], seconds: float, deadline: Deadline
) -> Section:
    """Every job on every device, with the time of each op."""
    section, left = Section("", {}), len(devices) * len(jobs)
    for kgdial in devices:
        found = _described(kgdial, _share(deadline, left), section.failures)
        section.results[label(kgdial)], found["jobs"], rows = found, {}, []
        for job in jobs:
            note(f"{job} on {label(kgdial)}")
            left -= 1
            try:
                report = found["jobs"][job] = kgdial.bench(
                    job, seconds, _share(deadline, left + 1)
                )
                rows += _job_rows(report, found["ceilings"])
            except Failure as failure:
                section.failures.append(f"{job} on {label(kgdial)}: {failure}")
        section.markdown = tables.paragraphs(
            section.markdown,
            f"### {label(kgdial)}",
            tables.device(found),
            tables.table(HEADINGS, rows),
        )
    return section


def _job_rows(
    report: dict[str, Any], ceilings: dict[str, float] | None
) -> list[list[str]]:
    times = [tables.duration(report[it]) for it in ("p50", "p99")]
    rate = tables.rate(report["rate"], report["unit"])
    ops = sorted(report["ops"], key=lambda op: -op["seconds"])[:SHOWN_OPS]
    return [
        [f"**{report['job']}**", *times, rate, tables.shares(report, 1, ceilings)],
        *(
            [
                op["name"],
                tables.duration(op["seconds"]),
                "",
                "",
                tables.shares(op, op["seconds"], ceilings),
            ]
            for op in ops
        ),
    ]


def against_twins(
    kgdial: Kgdial, setup: Setup, jobs: list[str], seconds: float, deadline: Deadline
) -> Section:
    failures: list[str] = []
    described = _described(kgdial, deadline.share(0.1), failures)
    with Twin(setup) as twin:
        versions = twin(deadline, "versions")
        rows = [
            compare(kgdial, twin, job, 1, seconds, _share(deadline, len(jobs) - place))
            for place, job in enumerate(jobs)
        ]
    trials = [
        [row["job"], name, f"{rate:,.0f}"]
        for row in rows
        for name, rate in row["trials"].items()
    ]
    reports = [it for row in rows for it in row["ours"]]
    ops = [row for it in reports for row in _job_rows(it, described["ceilings"])]
    markdown = tables.paragraphs(
        f"kgdial on {label(kgdial)}. The twins are on {setup.device} {setup.precision}, with {tables.versions(versions)}.",
        tables.comparison(rows, described["ceilings"]),
        tables.table(
            ["Job", "Variant of the twin", "Items a second, in its trial"], trials
        ),
        tables.errors(rows),
        tables.device(described),
        tables.table(HEADINGS, ops),
    )
    # A variant that this PyTorch can't run is listed, but only these spoil a comparison.
    failures += [
        f"{row['job']}, {name}: {why}"
        for row in rows
        for name, why in row["errors"].items()
        if name == "the job" or why.startswith("Disagreement")
    ]
    return Section(
        markdown, {**described, "versions": versions, "rows": rows}, failures
    )
