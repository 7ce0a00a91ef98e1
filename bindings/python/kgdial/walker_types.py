"""What the Walker takes and gives. The fields are those of the command's JSON."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NotRequired, Self, TypedDict


class Query(TypedDict):
    """A point in a conversation. See `Walker.ask`."""

    text: str
    history: NotRequired[Sequence[str]]
    entities: NotRequired[Sequence[str]]


@dataclass(frozen=True)
class Linked:
    """An entity that walks began at, and how likely it is to be the one meant."""

    entity: str
    probability: float


@dataclass(frozen=True)
class Attention:
    """What the model looked at. A list is empty if the model has no such attention."""

    modalities: list[tuple[str, float]]
    words: list[tuple[str, float]]
    history: list[float]
    """On the earlier utterances within the window, oldest first."""
    relations: list[list[tuple[str, float]]]
    """For each hop, on its five most attended relations."""

    @classmethod
    def _from_json(cls, it: Any) -> Self:
        def pairs(weights: list[Any]) -> list[tuple[str, float]]:
            return [(name, weight) for name, weight in weights]

        hops = [pairs(hop) for hop in it["relations"]]
        return cls(pairs(it["modalities"]), pairs(it["words"]), it["history"], hops)


@dataclass(frozen=True)
class Answer:
    """An entity worth saying next."""

    entity: str
    score: float
    """A probability, but for the presets with a hinge loss."""
    path: list[tuple[str, str, str]]
    """The best way to it, as subject, relation and object."""
    attention: Attention | None = None


@dataclass(frozen=True)
class Reply:
    """Answers, best first. Both lists are empty if the text names no entity."""

    starts: list[Linked]
    answers: list[Answer]

    @classmethod
    def _from_json(cls, it: Any) -> Self:
        def answer(it: Any) -> Answer:
            attention = (
                Attention._from_json(it["attention"]) if "attention" in it else None
            )
            return Answer(
                it["entity"], it["score"], list(map(tuple, it["path"])), attention
            )

        return cls(
            [Linked(**start) for start in it["starts"]],
            list(map(answer, it["answers"])),
        )


@dataclass(frozen=True)
class Epoch:
    """News from training."""

    epoch: int
    """Counted from 1."""
    epochs: int
    loss: float
    target_recall: dict[int, float] | None
    """By K, on the validation dialogs."""
    best: bool
    """Whether it is the one to keep, so far."""


class Recall(TypedDict):
    """Shares of the turns. docs/walker.md defines them."""

    target_recall: dict[int, float]
    path_recall: dict[int, float]
    relation_accuracy: float
    start_recall: float


class Evaluation(Recall):
    """Recall from the gold start, and under `linked` from the starts that the linker finds."""

    turns: int
    linked: Recall
    skipped: dict[str, int]
    excluded_dialogs: int
    may_include_trained: bool
    is_training_set: bool


class Shape(TypedDict, total=False):
    """The flags of `kgdial walker train` that shape a model. The defaults follow the preset."""

    preset: Literal["default", "paper", "seq2seq", "tri-lstm", "ext-ed", "counting"]
    inputs: Literal["E", "E+S", "E+S+D"]
    hops: int
    entity_size: int
    word_size: int
    hidden_size: int
    window: int
    beam: int
    adversarial: bool


class TrainOptions(Shape, total=False):
    """Those, and the flags that steer training."""

    epochs: int
    batch_size: int
    rate: float
    weight_decay: float
    dropout: float
    negatives: Literal["neighbours", "uniform"]
    questions: int
    embedding_epochs: int
