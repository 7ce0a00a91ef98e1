"""The Ray example. It is left out of a plain run: scripts/check-ray.sh runs it."""

import json
import socket
import sys
from dataclasses import asdict
from pathlib import Path

import pytest
from kgdial import Walker
from support import ROOT, as_json, run


def test_two_workers_answer_every_query(
    walker: Walker, model: Path, tmp_path: Path
) -> None:
    assert [name for _, name in socket.if_nameindex()] == ["lo"], (
        "use scripts/check-ray.sh"
    )
    films = ["Jaws", "Amélie", "Rashomon", "Alien"]
    texts = [f"Who directed {film}?" for film in films]
    good = [json.dumps({"text": text}) for text in texts]
    bad = ['{"text": "Who?", "entities": ["Vertgo"]}', "not JSON"]
    queries = (good * 250 + bad) * 32
    (tmp_path / "queries").write_text("\n".join(queries))

    example = ROOT / "examples/ray_batch.py"
    run(
        sys.executable,
        example,
        model,
        tmp_path / "queries",
        tmp_path / "replies",
        "--workers=2",
    )

    files = (tmp_path / "replies").iterdir()
    rows = [
        json.loads(line) for file in files for line in file.read_text().splitlines()
    ]
    assert sorted(row["query"] for row in rows) == sorted(queries)
    assert len({row["worker"] for row in rows}) == 2
    expected = {
        line: as_json(asdict(walker.ask(text))) for line, text in zip(good, texts)
    }
    for row in rows:
        reply = json.loads(row["reply"])
        if row["query"] in bad:
            assert list(reply) == ["error"]
            continue
        for got, wanted in zip(
            reply["answers"], expected[row["query"]]["answers"], strict=True
        ):
            assert got == wanted | {"score": pytest.approx(wanted["score"], rel=1e-4)}
