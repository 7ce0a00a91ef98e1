"""The IKG from Python."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import kgdial
import numpy as np
import pytest
from kgdial import Constraint, Decay, Ikg, State
from support import RESTAURANTS, as_json, command

DIALOGS = [
    {
        "turns": [{"inform": {"cuisine": cuisine, "area": "north"}}],
        "goal": {"cuisine": cuisine},
    }
    for cuisine in ["french", "american", "thai"]
]


def test_results_and_states_are_those_of_the_command(ikg: Ikg, tmp_path: Path) -> None:
    state = ikg.track(
        {"inform": {"features": ["romantic", "parking"]}, "deny": {"area": "north"}}
    )
    ranking = ikg.rank(state, top=3)
    assert ranking.entities[0].name == "Golden Orchid"

    (tmp_path / "state").write_text(json.dumps(asdict(state)))
    files = (
        "--graph",
        RESTAURANTS,
        "--state",
        tmp_path / "state",
        "--heatmap",
        tmp_path / "map",
    )
    expected = command("ikg", "query", *files, "--top=3", "--belief=price")
    assert asdict(ranking).items() <= expected.items()
    assert [asdict(it) for it in ikg.beliefs(state, "price", top=3)] == expected[
        "beliefs"
    ]["price"]
    assert ikg.heatmap(state, top=3) == (tmp_path / "map").read_text("utf-8")
    assert ikg.summary == expected["graph"]
    assert State.from_dict(json.loads((tmp_path / "state").read_text())) == state


def test_transitions_and_hypotheses(ikg: Ikg) -> None:
    def weights(state: State) -> dict[str, float]:
        return {it.value: it.weight for it in state.constraints}

    thai = ikg.track({"inform": {"cuisine": "thai"}})
    french: kgdial.Turn = {"inform": {"cuisine": "french"}}
    assert weights(ikg.track(french, thai)) == {"French": 1}
    assert weights(ikg.track(french, thai, transition="identity")) == {
        "Thai": 1,
        "French": 1,
    }
    assert weights(ikg.track(french, thai, transition=Decay(0.5))) == {
        "Thai": 0.5,
        "French": 1,
    }
    assert ikg.track({"dontcare": ["cuisine"]}, thai) == State()
    scored: Any = {"hypotheses": [{**french, "confidence": np.float32(0.25)}]}
    assert weights(ikg.track(scored, thai)) == {"Thai": 0.75, "French": 0.25}


def test_a_batch_ranks_as_single_calls_do(ikg: Ikg) -> None:
    states = [
        ikg.track({"inform": {"price": price}}) for price in ["cheap", "expensive"] * 4
    ]
    batch = ikg.rank_all(iter(states), top=2)
    assert [it.entities[0].name for it in batch] == [
        ikg.rank(it).entities[0].name for it in states
    ]
    assert ikg.rank_all([]) == [] and ikg.rank(State()).entities == []


def test_rows_may_hold_lists_numbers_and_gaps() -> None:
    rows = [
        {"id": "a", "title": "Emma", "year": 1815, "tags": ["love", "wit"]},
        {
            "id": "b",
            "title": "Dracula",
            "year": float("nan"),
            "tags": np.array(["fear", "love"]),
        },
    ]
    ikg = Ikg.from_rows(rows, name_column="title", columns=["year", "tags"])
    assert ikg.attributes == ["year", "tags"]
    ranking = ikg.rank(ikg.track({"inform": {"tags": "love"}, "deny": {"year": 1815}}))
    assert [(it.name, it.misses) for it in ranking.entities] == [
        ("Dracula", []),
        ("Emma", ["year!=1815"]),
    ]


def test_training_and_evaluation_are_those_of_the_command(
    ikg: Ikg, tmp_path: Path
) -> None:
    dialogs = tmp_path / "dialogs.jsonl"
    dialogs.write_text("\n".join(map(json.dumps, DIALOGS)))
    data = "--graph", RESTAURANTS, "--dialogs", dialogs
    expected = command(
        "ikg", "train", *data, "--valid", dialogs, "--out", tmp_path / "expected"
    )

    trained, report = ikg.train(DIALOGS, valid=dialogs)
    assert {**report, "weights": trained.weights} == expected
    assert ikg.weights is None and trained.weights and trained.weights["Area"] < 1
    trained.save(tmp_path / "saved")
    assert (tmp_path / "saved").read_bytes() == (tmp_path / "expected").read_bytes()
    assert Ikg.open(RESTAURANTS, weights=tmp_path / "saved").weights == trained.weights

    evaluation = ikg.evaluate(DIALOGS, input="one-best")
    assert (
        as_json(evaluation).items()
        <= command("ikg", "eval", *data, "--input=one-best").items()
    )
    assert evaluation["coverage"][7] == 1


def test_bad_input_names_its_cause(ikg: Ikg) -> None:
    with pytest.raises(kgdial.UnknownNameError) as raised:
        ikg.track({"inform": {"cuisine": "thay"}})
    assert "Thai" in raised.value.nearest
    lenient = ikg.track({"inform": {"cuisine": "thay"}}, allow_unknown=True)
    assert lenient == State((Constraint("Cuisine", "thay", 1),))

    misspelt: Any = {"infrom": {}}
    with pytest.raises(kgdial.InvalidError, match="infrom"):
        ikg.track(misspelt)
    with pytest.raises(kgdial.InvalidError, match="from 0 to 1"):
        ikg.track({}, transition=Decay(2))
    with pytest.raises(
        kgdial.InvalidError, match=r"^dialogs\[0\]: missing field `goal`"
    ):
        ikg.evaluate([{"turns": []}])
    with pytest.raises(kgdial.InvalidError, match="not both"):
        Ikg.open(RESTAURANTS, potential=1.1, rho=0.2)
