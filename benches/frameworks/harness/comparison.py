"""One job on both sides, in turns, so that a change in the machine's speed touches both."""

from typing import Any

from .command import Deadline, Failure, Kgdial, note
from .twin import Twin

# As JSON: `job`, `trials`, `errors`, `variant`, and a report for each round in `ours` and `twin`.
Row = dict[str, Any]

WITHOUT_TWIN = ("open", "load")
COMPILED = "torch.compile"
LEAST_COMPILE_SECONDS = 15


def fastest(twin: Twin, row: Row, deadline: Deadline) -> str:
    """Checks and tries each variant. Those that must be compiled come last."""
    names = twin(deadline, "variant_names", row["job"])
    for name in sorted(names, key=lambda it: COMPILED in it):
        try:
            # Running out of time would cost a new process, too.
            if COMPILED in name and deadline.left() < LEAST_COMPILE_SECONDS:
                raise Failure("out of time")
            row["trials"][name] = twin(deadline, "trial", row["job"], name)
            note(f"  {row['trials'][name]:12,.0f}/s  {name}")
        except Failure as failure:
            row["errors"][name] = str(failure)
            note(f"  {name}: {failure}")
    if not row["trials"]:
        raise Failure("no variant of the twin ran")
    best: str = max(row["trials"], key=row["trials"].get)
    return best


def compare(
    kgdial: Kgdial,
    twin: Twin,
    job: str,
    rounds: int,
    seconds: float,
    deadline: Deadline,
) -> Row:
    note(job)
    row: Row = {"job": job, "trials": {}, "errors": {}, "ours": [], "twin": []}
    try:
        row["variant"] = (
            None if job in WITHOUT_TWIN else fastest(twin, row, deadline.share(0.65))
        )
        for _ in range(rounds):
            row["ours"].append(kgdial.bench(job, seconds, deadline))
            if row["variant"]:
                row["twin"].append(
                    twin(deadline, "measure", job, row["variant"], seconds)
                )
    except Failure as failure:
        row["errors"]["the job"] = str(failure)
        note(f"  {failure}")
    return row


def peak_memory(
    kgdial: Kgdial, row: Row, seconds: float, deadline: Deadline
) -> dict[str, int]:
    """Each side trains in a new process. The twin's allocator is left to give memory back."""
    with Twin(kgdial.setup, keep_memory=False) as twin:
        twin(deadline, "versions")
        imported = twin.peak_memory()
        twin(deadline, "measure", row["job"], row["variant"], 0)
        theirs = twin.peak_memory()
    return {
        "ours": kgdial.peak_memory(row["job"], seconds),
        "twin": theirs,
        "imported": imported,
    }
