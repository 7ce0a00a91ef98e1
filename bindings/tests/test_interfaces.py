"""Rust, C, Python, HTTP and the command line give the same answers."""

from pathlib import Path

import numpy as np
from front_ends import TOP, Act, Found, FrontEnd, start_all
from support import BUILD, RESTAURANTS

ASKED = [
    ("Who directed Jaws?", []),
    (
        "Is there more by the same director?",
        ["Who directed Amélie?", "Jean-Pierre Jeunet."],
    ),
    ("When did Alien and Blade Runner come out?", ["Hello 👋"]),
    ("Nothing that the graph knows", []),
]
DIALOGS = [
    [
        [Act("inform", "cuisine", "thai"), Act("deny", "area", "east")],
        [Act("inform", "features", "romantic"), Act("inform", "features", "parking")],
        [Act("inform", "cuisine", "french")],
    ],
    [[Act("inform", "name", "cafe zoe")]],
]


def answers(front_end: FrontEnd) -> list[list[Found]]:
    outcomes = [front_end.ask(text, history) for text, history in ASKED]
    for dialog in DIALOGS:
        outcomes += [
            front_end.track(acts, place == 0) for place, acts in enumerate(dialog)
        ]
    # JSON has the shortest digits that give a float32, where C and Rust print them all.
    return [
        [it._replace(score=float(np.float32(it.score))) for it in outcome.found]
        for outcome in outcomes
    ]


def test_every_interface_gives_the_same_answers(model: Path) -> None:
    with start_all(BUILD, model, RESTAURANTS) as front_ends:
        given = {name: answers(front_end) for name, front_end in front_ends.items()}
    rust = given["Rust"]
    assert given == dict.fromkeys(["Rust", "C", "Python", "HTTP", "Command"], rust)
    assert [len(found) for found in rust] == [TOP] * 3 + [0] + [TOP] * 4
    best = [rust[turn][0].name for turn in (0, 5, 7)]
    assert best == ["Steven Spielberg", "Golden Orchid", "Café Zoë"]
