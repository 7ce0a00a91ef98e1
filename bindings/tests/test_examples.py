"""The Rust examples and the manual's Python run, and give right answers."""

import re
from pathlib import Path

import pytest
from kgdial import Walker
from support import BUILD, ROOT, run


def test_train(tmp_path: Path) -> None:
    assert "Vertigo? Alfred Hitchcock" in run(
        BUILD / "examples/train", tmp_path / "films"
    )
    assert Walker.open(tmp_path / "films").settings["entity_size"] == 16


def test_serve() -> None:
    *answers, refusal = sorted(run(BUILD / "examples/serve").splitlines())
    assert answers == ["1950", "Lotus Leaf", "Steven Spielberg"]
    assert refusal.startswith("refused") and "Vertigo" in refusal


def test_own_model() -> None:
    answers = [
        line.split("? ")[1] for line in run(BUILD / "examples/own_model").splitlines()
    ]
    assert answers == ["Ridley Scott", "1979", "Horror"]


def test_the_python_in_the_manual(
    monkeypatch: pytest.MonkeyPatch, capsys: pytest.CaptureFixture[str]
) -> None:
    monkeypatch.chdir(ROOT)
    manual = Path("docs/embedding.md").read_text("utf-8")
    exec("".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), {})  # noqa: S102
    reply, _, ranking = capsys.readouterr().out.splitlines()
    assert reply.startswith("Steven Spielberg") and ranking == "Lotus Leaf North"
