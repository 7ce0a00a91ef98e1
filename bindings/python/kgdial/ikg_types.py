"""What the IKG takes and gives. The fields are those of the command's JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeAlias, TypedDict

from ._common import FilePath

Value: TypeAlias = str | int | float | bool | None
Slots: TypeAlias = Mapping[str, Value | Sequence[Value]]
Recognition: TypeAlias = Literal["transcript", "one-best", "n-best-clamped", "n-best"]


class Hypothesis(TypedDict, total=False):
    """One reading of what the user said."""

    inform: Slots
    """The values that the user wants, by attribute. "name" means an entity itself."""
    deny: Slots
    dontcare: Sequence[str]
    confidence: float


class Turn(Hypothesis, total=False):
    """A turn of the user: one reading, or rival `hypotheses`."""

    hypotheses: Sequence[Hypothesis]


@dataclass(frozen=True)
class Decay:
    """The transition that multiplies earlier evidence by a factor from 0 to 1."""

    decay: float = 0.8


Transition: TypeAlias = Literal["replace", "identity"] | Decay


@dataclass(frozen=True)
class Constraint:
    """The evidence for one value, or with a negative weight against it."""

    attribute: str
    value: str
    weight: float


@dataclass(frozen=True)
class State:
    """All that is kept of a dialog. It belongs to no graph, so it outlives a reload."""

    constraints: tuple[Constraint, ...] = ()

    @classmethod
    def from_dict(cls, state: Mapping[str, Any]) -> Self:
        """The reverse of `dataclasses.asdict`, whose result is the other interfaces' JSON."""
        return cls(tuple(Constraint(**it) for it in state["constraints"]))


@dataclass(frozen=True)
class Ranked:
    """An entity that may be the user's goal."""

    name: str
    index: int
    """Its place among the graph's entities, from 0."""
    log_odds: float
    probability: float
    """On a large graph it is close to 0.5, so compare log-odds."""
    matches: list[str]
    misses: list[str]


@dataclass(frozen=True)
class Ranking:
    """Entities, best first. There are none if the state has no evidence that the graph knows."""

    entities: list[Ranked]
    converged: bool
    sweeps: int | None


@dataclass(frozen=True)
class Belief:
    """How strongly one value is believed to be part of the user's goal."""

    value: str
    log_odds: float
    probability: float
    share: float
    """Its part of the support for all the attribute's values."""


class GraphOptions(TypedDict, total=False):
    """The graph options of `kgdial ikg`, which docs/ikg.md explains. `entity_type` is `--type`."""

    format: Literal["table", "triples"]
    name_column: str
    columns: Sequence[str]
    separator: str
    triple_columns: Sequence[str | int]
    skip_bad_lines: bool
    sheet: str
    synonyms: FilePath
    weights: FilePath
    entity_type: str
    potential: float
    rho: float
    strength: Literal["confidence", "paper"]


class Split(TypedDict):
    """The share of the goal that the top K entities cover, beside a database lookup."""

    dialogs: int
    coverage: dict[int, float]
    lookup_coverage: dict[int, float]


class Evaluation(Split):
    """Coverage over all dialogs with a goal, and over parts of them."""

    input: Recognition
    transition: str | dict[str, float]
    p_value: dict[int, float]
    lookup_empty: Split
    lookup_not_empty: Split
    all_turns: Split
    without_goal: int
    not_converged: int


class Validation(TypedDict):
    """Coverage at K = 1 on the validation dialogs, and whether the learned weights were kept."""

    uniform: float
    learned: float
    kept: bool


class Trained(TypedDict):
    """What training did."""

    dialogs: int
    skipped: int
    losses: list[float]
    validation: Validation | None
