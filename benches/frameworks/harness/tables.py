"""Measurements as Markdown."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

from .comparison import Row


@dataclass
class Line:
    """One figure of a job. `ratios` has our lead in each round."""

    name: str
    ours: str
    twin: str
    ratios: list[float]


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def cells(values: Sequence[object]) -> str:
        texts = (
            " ".join(str(it).split()).replace("|", "\\|").replace("<", "&lt;")
            for it in values
        )
        return f"| {' | '.join(texts)} |"

    return "\n".join([cells(headings), "|---" * len(headings) + "|", *map(cells, rows)])


def duration(seconds: float) -> str:
    if seconds < 1e-3:
        return (
            f"{seconds * 1e6:.0f} µs" if seconds >= 1e-4 else f"{seconds * 1e6:.3g} µs"
        )
    return f"{seconds * 1e3:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"


def rate(value: float, unit: str) -> str:
    return f"{float(f'{value:.3g}'):,.0f} {unit}/s"


def shares(
    work: dict[str, float], seconds: float, ceilings: dict[str, float] | None
) -> str:
    """Of the ceilings of arithmetic and of bandwidth, for `work` that is done in `seconds`."""
    if not ceilings or not seconds or not work["bytes"]:
        return ""
    return " / ".join(
        f"{work[it] / seconds / ceilings[it]:.0%}" for it in ("flops", "bytes")
    )


def lines(row: Row) -> list[Line]:
    """Latencies for a turn, and otherwise the rate. Each is the median of the rounds."""
    job, found = row["job"], []
    if not row["ours"]:
        return []
    measures = (
        ["p50", "p99"]
        if job.startswith("turn")
        else ["rate"]
        if row["variant"]
        else ["p50"]
    )
    for measure in measures:
        ours, theirs = ([it[measure] for it in row[side]] for side in ("ours", "twin"))
        shown = [
            ""
            if not it
            else rate(median(it), row["ours"][0]["unit"])
            if measure == "rate"
            else duration(median(it))
            for it in (ours, theirs)
        ]
        ratios = [
            a / b if measure == "rate" else b / a
            for a, b in zip(ours, theirs, strict=False)
        ]
        found.append(
            Line(
                f"{job} {measure}" if len(measures) > 1 else job,
                shown[0],
                shown[1],
                ratios,
            )
        )
    return found


def comparison(rows: Sequence[Row], ceilings: dict[str, float] | None) -> str:
    def lead(ratios: list[float]) -> str:
        spread = f" ({min(ratios):.1f}–{max(ratios):.1f})" if len(ratios) > 1 else ""
        return f"**{median(ratios):.1f}×**{spread}" if ratios else ""

    headings = [
        "Job",
        "kgdial",
        "Twin",
        "Ratio",
        "Fastest variant",
        "Our share of the ceilings",
    ]
    cells = (
        [
            it.name,
            it.ours,
            it.twin,
            lead(it.ratios),
            row["variant"] or "",
            shares(row["ours"][-1], 1, ceilings),
        ]
        for row in rows
        for it in lines(row)
    )
    return table(headings, cells)


def memory(rows: Sequence[Row]) -> str:
    def cells(job: str, peaks: dict[str, Any]) -> list[str]:
        sizes = [f"{peaks[it] / 1e6:,.0f} MB" for it in ("ours", "twin", "imported")]
        return [job, *sizes, f"{peaks['ours'] / peaks['twin']:.2f}"]

    measured = [cells(row["job"], row["memory"]) for row in rows if "memory" in row]
    headings = ["Peak memory", "kgdial", "Twin", "Of that, its imports", "Our share"]
    return table(headings, measured) if measured else ""


def errors(rows: Sequence[Row]) -> str:
    failed = [[row["job"], *it] for row in rows for it in row["errors"].items()]
    return table(["Job", "What failed", "Why"], failed) if failed else ""


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def versions(found: dict[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in found.items())


def device(described: dict[str, Any]) -> str:
    if not (ceilings := described["ceilings"]):
        return ""
    return (
        f"On `{described['device']}` the measured ceilings are {ceilings['flops'] / 1e9:,.0f} "
        f"GFLOP/s of arithmetic and {ceilings['bytes'] / 1e9:,.0f} GB/s from memory."
    )
