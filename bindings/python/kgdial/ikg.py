"""The Inference Knowledge Graph: tracks what a user wants, and ranks the entities that fit."""

import json
import math
from collections.abc import Iterable, Mapping
from typing import Any, Self, Unpack, cast

from . import _native
from ._common import (
    Dialogs,
    FilePath,
    Source,
    decode_report,
    encode,
    from_bytes,
    open_device,
    optional_source,
    source,
    to_bytes,
)
from .ikg_types import (
    Belief,
    Evaluation,
    GraphOptions,
    Ranked,
    Ranking,
    Recognition,
    State,
    Trained,
    Transition,
    Turn,
)

# A model file holds the effect of the other options.
_UNSAVED = ("entity_type", "potential", "rho", "strength")


class Ikg:
    """A graph of entities and their values, from `Ikg.open` or `Ikg.from_rows`.

    It never changes. A pickle holds the whole graph and its options, and the device and threads as
    they were asked for.
    """

    def __init__(self, native: _native.Ikg, options: Mapping[str, Any]) -> None:
        self._native = native
        self._options = options

    @classmethod
    def open(
        cls,
        path: FilePath,
        *,
        device: str = "auto",
        threads: int | None = None,
        **options: Unpack[GraphOptions],
    ) -> Self:
        """Reads a table, triples, RDF or a saved model. See `Walker.open` for the device."""
        return cls._read(source(path), device, threads, dict(options))

    @classmethod
    def from_rows(
        cls,
        rows: Iterable[Mapping[Any, Any]],
        *,
        device: str = "auto",
        threads: int | None = None,
        **options: Unpack[GraphOptions],
    ) -> Self:
        """Takes an entity from each row, as from `frame.to_dict("records")`.

        A list is several values, and None or NaN is none.
        """

        def cell(value: object) -> object:
            return None if isinstance(value, float) and math.isnan(value) else value

        table = (
            {heading: cell(value) for heading, value in row.items()} for row in rows
        )
        return cls._read(source(table), device, threads, dict(options))

    @classmethod
    def _read(
        cls, graph: Source, device: str, threads: int | None, options: dict[str, object]
    ) -> Self:
        files = {name: options.pop(name, None) for name in ("synonyms", "weights")}
        native = _native.Ikg(
            files | {"graph": graph}, encode(options), open_device(device, threads)
        )
        unsaved = {name: it for name, it in options.items() if name in _UNSAVED}
        return cls(native, unsaved | {"device": device, "threads": threads})

    def track(
        self,
        turn: Turn,
        state: State | None = None,
        *,
        transition: Transition = "replace",
        allow_unknown: bool = False,
    ) -> State:
        """The state after a turn, such as `{"inform": {"food": "thai"}, "deny": {"area": "east"}}`.

        Args:
            state: The state before it. None begins a dialog.
            transition: What the turn does to earlier evidence.
            allow_unknown: Accept values that the graph lacks, which every result then lists as
                missed. Otherwise one raises `UnknownNameError`.
        """
        arguments = encode(state or State()), encode(turn), encode(transition)
        return State.from_dict(
            json.loads(self._native.track(*arguments, allow_unknown))
        )

    def warm_up(self, *, top: int = 10) -> None:
        """Makes the first ranking as quick as the rest, for one caller at a time."""
        self._native.warm_up(top)

    def rank(self, state: State, *, top: int = 10) -> Ranking:
        """The entities that fit a dialog best."""
        return self.rank_all([state], top=top)[0]

    def rank_all(self, states: Iterable[State], *, top: int = 10) -> list[Ranking]:
        """Ranks for many dialogs, which share their sweeps."""
        return [
            Ranking(
                [Ranked(**entity) for entity in it["entities"]],
                it["converged"],
                it["sweeps"],
            )
            for it in json.loads(self._native.rank_all(encode(states), top))
        ]

    def beliefs(self, state: State, attribute: str, *, top: int = 10) -> list[Belief]:
        """An attribute's likeliest values, which tell a dialog policy what is worth asking."""
        beliefs = json.loads(self._native.beliefs(encode(state), attribute, top))
        return [Belief(**it) for it in beliefs]

    def heatmap(self, state: State, *, top: int = 10) -> str:
        """An SVG of the evidence, the best entities and their other values."""
        return self._native.heatmap(encode(state), top)

    def evaluate(
        self,
        dialogs: Dialogs,
        *,
        input: Recognition = "n-best",
        transition: Transition = "replace",
    ) -> Evaluation:
        """Scores tracking on a DSTC2 folder, JSON Lines, or dictionaries in that form."""
        scoring = encode({"input": input, "transition": transition})
        return cast(
            Evaluation, decode_report(self._native.evaluate(source(dialogs), scoring))
        )

    def train(
        self,
        dialogs: Dialogs,
        *,
        valid: Dialogs | None = None,
        epochs: int | None = None,
        rate: float | None = None,
        input: Recognition = "n-best",
        transition: Transition = "replace",
        seed: int = 0,
    ) -> tuple[Self, Trained]:
        """Learns a weight for each attribute, and gives a new graph and a report. Ctrl-C stops it.

        With `valid`, weights that do worse there than uniform ones are dropped.
        """
        options = encode(
            {
                "epochs": epochs,
                "rate": rate,
                "input": input,
                "transition": transition,
                "seed": seed,
            }
        )
        device = open_device(self._options["device"], self._options["threads"])
        native, report = self._native.train(
            source(dialogs), optional_source(valid), options, device
        )
        return type(self)(native, self._options), json.loads(report)

    def save(self, path: FilePath) -> None:
        """Writes the graph, its synonyms and its weights as a model file."""
        self._native.save(path)

    @property
    def attributes(self) -> list[str]:
        """The attributes, without the entities' names."""
        return list(self._describe("attributes"))

    @property
    def weights(self) -> dict[str, float] | None:
        """The learned weight of each attribute, if there are any."""
        return cast(dict[str, float] | None, self._describe("weights"))

    @property
    def summary(self) -> dict[str, float]:
        """The random field's nodes, edges, eigenvalue, potential and rho."""
        return dict(self._describe("summary"))

    def _describe(self, part: str) -> Any:
        return json.loads(self._native.describe())[part]

    def __reduce__(self) -> tuple[Any, ...]:
        return from_bytes, (type(self).open, to_bytes(self.save), self._options)

    def __repr__(self) -> str:
        return f"<Ikg of {self._describe('entities')} entities on {self._options['device']}>"
