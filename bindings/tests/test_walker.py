"""The Walker from Python."""

import json
import pickle
from dataclasses import asdict
from pathlib import Path
from typing import Any

import kgdial
import numpy as np
import pytest
from kgdial import Epoch, Walker
from support import DIALOGS, FILMS, TINY, as_json, command


def triples() -> list[list[str]]:
    return [line.split("\t") for line in FILMS.read_text("utf-8").splitlines()[1:]]


def saved(walker: Walker, folder: Path) -> bytes:
    walker.save(folder / "saved")
    return (folder / "saved").read_bytes()


def test_files_lists_and_the_command_train_the_same_bytes(tmp_path: Path) -> None:
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in TINY.items()]
    data = "--graph", FILMS, "--train", DIALOGS, "--split", "--seed=3"
    command("walker", "train", *data, *flags, "--out", tmp_path / "expected")
    expected = (tmp_path / "expected").read_bytes()

    dialogs = [json.loads(line) for line in DIALOGS.read_text("utf-8").splitlines()]
    from_files = Walker.train(FILMS, DIALOGS, split=True, seed=3, device="cpu", **TINY)
    from_lists = Walker.train(
        iter(triples()), dialogs, split=True, seed=3, device="cpu", **TINY
    )
    assert saved(from_files, tmp_path) == saved(from_lists, tmp_path) == expected

    evaluation = from_lists.evaluate(dialogs)
    assert as_json(evaluation) == command(
        "walker", "eval", tmp_path / "expected", "--test", DIALOGS
    )
    assert evaluation["turns"] < 4 and list(evaluation["target_recall"]) == [
        1,
        3,
        5,
        10,
        25,
    ]


def test_a_reply_has_every_field_of_the_command(walker: Walker, model: Path) -> None:
    reply = walker.ask(
        "Who directed it?", history=["I saw Amélie."], top=2, attention=True
    )
    assert reply.answers[0].path == [("Amélie", "directed by", "Jean-Pierre Jeunet")]
    asked = "Who directed it?", "--history=I saw Amélie.", "--top=2", "--attention"
    assert as_json(asdict(reply)) == command("walker", "ask", model, *asked)


def test_a_bad_query_spoils_no_other(walker: Walker) -> None:
    misspelt = kgdial.Query(text="Who?", entities=["Vertgo"])
    queries: list[Any] = [
        misspelt,
        {"txt": ""},
        np.str_("Who directed Jaws?"),
        "Nothing",
    ]
    unknown, invalid, good, empty = walker.ask_all(queries, return_exceptions=True)
    assert isinstance(unknown, kgdial.UnknownNameError) and "Vertigo" in unknown.nearest
    assert pickle.loads(pickle.dumps(unknown)).nearest == unknown.nearest
    assert isinstance(invalid, kgdial.InvalidError) and "txt" in str(invalid)
    assert (
        isinstance(good, kgdial.Reply) and good.answers[0].entity == "Steven Spielberg"
    )
    assert empty == kgdial.Reply([], [])
    with pytest.raises(kgdial.UnknownNameError, match=r"queries\[1\]"):
        walker.ask_all(["Jaws", misspelt])
    with pytest.raises(TypeError, match="many queries"):
        walker.ask_all("Jaws")


def test_opening_takes_a_new_graph_and_aliases(model: Path) -> None:
    graph = [*triples(), ["Duel", "directed by", "Steven Spielberg"]]
    walker = Walker.open(model, graph=graph, aliases={"the lorry film": "Duel"}, beam=7)
    assert (
        walker.ask("Who directed the lorry film?").answers[0].entity
        == "Steven Spielberg"
    )
    assert walker.settings["beam"] == 7


def test_a_stopped_run_resumes_to_the_same_model(tmp_path: Path) -> None:
    epochs: list[Epoch] = []

    def stop(epoch: Epoch) -> None:
        epochs.append(epoch)
        raise ZeroDivisionError

    def train(**more: Any) -> Walker:
        return Walker.train(FILMS, DIALOGS, valid=DIALOGS, **more, **TINY)

    with pytest.raises(ZeroDivisionError):
        train(checkpoint=tmp_path / "run", on_epoch=stop)
    resumed = train(checkpoint=tmp_path / "run", on_epoch=epochs.append)
    assert [it.epoch for it in epochs] == [1, 2, 3]
    assert epochs[0].target_recall and epochs[0].target_recall[25] == 1
    assert saved(resumed, tmp_path) == saved(train(), tmp_path)


def test_fine_tuning_keeps_the_shape_and_notes_what_it_skips(
    walker: Walker, caplog: pytest.LogCaptureFixture
) -> None:
    def dialog(director: str) -> dict[str, Any]:
        path = [["Jaws", "directed by", director]]
        return {
            "turns": [{"text": "Who made Jaws?"}, {"text": "He did.", "path": path}]
        }

    tuned = Walker.train(
        dialogs=[dialog("Steven Spielberg"), dialog("Nobody")],
        base=walker,
        epochs=1,
        questions=9,
    )
    assert tuned.settings == walker.settings and tuned.ask("Jaws") != walker.ask("Jaws")
    assert "training: 1 turns; skipped paths" in caplog.text
    with pytest.raises(kgdial.InvalidError, match="its own shape"):
        Walker.train(base=walker, hops=1)


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"graph": None}, kgdial.InvalidError, "give a graph"),
        ({"graph": "absent.tsv"}, FileNotFoundError, "absent.tsv"),
        (
            {"graph": [["a", "b", "c"], ["a", "b"]]},
            kgdial.InvalidError,
            r"^graph\[1\]: invalid length",
        ),
        ({"dialogs": [{"turns": []}, {"turn": []}]}, kgdial.FormatError, ":2: "),
        ({"dialogs": [object()]}, TypeError, "type object"),
        ({"epoch": 3}, kgdial.InvalidError, "unknown field `epoch`"),
        ({"preset": "best"}, kgdial.InvalidError, "^options.preset: unknown variant"),
        ({"hops": 9}, kgdial.InvalidError, "from 1 to 4"),
        ({"split": True}, kgdial.InvalidError, "needs dialogs"),
        ({"checkpoint": FILMS}, kgdial.FormatError, "not a kgdial model"),
        ({"device": "cuda:99"}, kgdial.DeviceError, "cuda:99"),
        ({"device": "cpu", "threads": 1025}, kgdial.InvalidError, "at most 1024"),
    ],
)
def test_bad_training_input_names_its_cause(
    arguments: dict[str, Any], error: type[Exception], cause: str
) -> None:
    arguments.setdefault("graph", FILMS)
    with pytest.raises(error, match=cause):
        Walker.train(**arguments)


def test_bad_queries_name_their_cause(walker: Walker) -> None:
    with pytest.raises(
        kgdial.InvalidError, match=r"^query.history: invalid type: string"
    ):
        walker.ask("Who?", history="Jaws")
    with pytest.raises(kgdial.InvalidError, match=r"^query.text"):
        walker.ask("half of a pair: \ud800")
    with pytest.raises(kgdial.InvalidError, match="from 1 to 1000"):
        walker.ask("Jaws", top=0)
