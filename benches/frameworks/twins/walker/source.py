"""A Walker's file and its export, as NumPy arrays."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ..files import Array, File

MARKS = 16


class Source:
    def __init__(self, model: Path, export: Path) -> None:
        self.model, self.export = File(model), File(export)
        self.settings = settings = self.model.json("settings")
        self.is_paper: bool = settings["preset"] == "paper"
        if (
            settings["preset"] not in ("paper", "default")
            or settings["modalities"] != "E+S+D"
            or settings["adversarial"]
        ):
            raise ValueError(
                f"{model}: the twins take the paper and default presets, "
                "with all inputs and no adversarial training"
            )
        self.hops: int = settings["hops"]
        self.size: int = settings["entity_size"]
        # What `src/walker/network/guided.rs` scales entity vectors by.
        self.gain: float = 0.15 * self.size**0.5
        self.round_trips: bool = self.model.json("findings")["round_trips"]

    def weight(self, name: str) -> Array:
        return self.model[f"weights.{name}"]

    def entities(self) -> Array:
        """For the default model, with their features beside them and zeros for STOP below."""
        vectors = self.weight("transe.entities")
        if self.is_paper:
            return vectors
        features = self.export["features.entities"]
        table = np.zeros((len(vectors) + 1, self.size + features.shape[1]), np.float32)
        table[:-1, : self.size], table[:-1, self.size :] = vectors, features
        return table

    def cue_tables(self) -> tuple[Array, Array]:
        """By stem and by relation, each with a last row of zeros."""
        stems, names = self.model["cues.vectors"], self.model["cues.names"]
        return np.pad(stems, ((0, 1), (0, 0))), np.pad(names, ((0, 1), (0, 0)))

    @cached_property
    def walk(self) -> "WalkGraph":
        return WalkGraph(self.model)


class WalkGraph:
    """The graph with STOP as each entity's last edge, numbered as in `src/walker/walk_graph.rs`.

    A state is an entity v, or V + v once a walk has stopped there. A group is a state's edges
    with one relation.
    """

    def __init__(self, model: File) -> None:
        offsets = model.ids("graph.offsets")
        self.entities = count = len(offsets) - 1
        stop = len(model["graph.relations.offsets"]) - 1
        places = np.concatenate([offsets[1:], np.full(count, offsets[-1])])
        own = np.tile(np.arange(count), 2)
        self.relations = np.insert(model.ids("graph.edge_relations"), places, stop)
        self.targets = np.insert(model.ids("graph.edge_targets"), places, own)
        self.next = self.targets + count * (self.relations == stop)
        self.edge_starts = np.pad(places + np.arange(1, 2 * count + 1), (1, 0))
        opens = np.diff(self.relations, prepend=-1) != 0
        opens[self.edge_starts[:-1]] = True
        self.edge_groups = np.cumsum(opens) - 1
        self.group_relations = self.relations[opens]
        self.group_starts = np.append(
            self.edge_groups[self.edge_starts[:-1]], len(self.group_relations)
        )


def ranges(starts: Array, lengths: Array) -> Array:
    """The numbers of each range, end to end."""
    ends = np.cumsum(lengths)
    return np.arange(ends[-1] if len(ends) else 0) + np.repeat(
        starts - ends + lengths, lengths
    )


@dataclass
class Turns:
    """A few turns, as kgdial has tokenised and linked them."""

    # For each turn, and for each start.
    start_counts: Array
    entities: Array
    priors: Array
    # For each sentence, and for each token.
    lengths: Array
    words: Array
    cues: Array
    # Each start's last sentence, and each turn's earlier ones.
    last: Array
    history_counts: Array
    history: Array
    # For each start, and for each entity that it marks. `marks` has a first row of zeros.
    mark_counts: Array
    marked: Array
    marks: Array


class TurnList:
    """The turns that an export holds under one name."""

    def __init__(self, source: Source, name: str) -> None:
        self.export, self.name = source.export, name
        self.starts, self.sentences, self.history, self.marked = (
            [self.export.ids(f"{name}.{it}.{part}") for part in ("offsets", "values")]
            for it in ("starts", "sentences", "history", "marked")
        )
        self.cues, self.last = (
            self.export.ids(f"{name}.{it}") for it in ("cues", "last")
        )
        self.priors = self.export[f"{name}.priors"]

    def __len__(self) -> int:
        return len(self.starts[0]) - 1

    def best(self, kind: str, turns: int) -> tuple[Array, Array]:
        """kgdial's best `entities` or `paths` for the first few turns: their ends and their scores."""
        prefix, shape = f"{self.name}.best_{kind}", (len(self), -1)
        ends = self.export.ids(f"{prefix}.ends")
        scores = np.where(ends < 0, -np.inf, self.export[f"{prefix}.scores"])
        return ends.reshape(shape)[:turns], scores.reshape(shape)[:turns]

    def take(self, first: int, end: int, share_sentences: bool) -> Turns:
        start_offsets = self.starts[0][first : end + 1]
        history_offsets = self.history[0][first : end + 1]
        starts = slice(start_offsets[0], start_offsets[-1])
        counts = [np.diff(start_offsets), np.diff(history_offsets)]
        last = self.last[starts]
        used = np.append(
            last, self.history[1][history_offsets[0] : history_offsets[-1]]
        )
        turns = np.concatenate([np.repeat(np.arange(len(it)), it) for it in counts])
        keys = used if share_sentences else used + turns * len(self.sentences[0])
        _, kept, places = np.unique(keys, return_index=True, return_inverse=True)
        firsts = self.sentences[0][used[kept]]
        lengths = self.sentences[0][used[kept] + 1] - firsts
        tokens = ranges(firsts, lengths)

        marked = self.marked[0][starts.start : starts.stop + 1]
        marks = np.zeros((marked[-1] - marked[0] + 1, MARKS), np.float32)
        if len(marks) > 1:
            bounds = int(marked[0]) * MARKS, int(marked[-1]) * MARKS
            marks[1:] = self.export.rows(f"{self.name}.marks", *bounds).reshape(
                -1, MARKS
            )
        return Turns(
            start_counts=counts[0],
            entities=self.starts[1][starts],
            priors=self.priors[starts],
            lengths=lengths,
            words=self.sentences[1][tokens],
            cues=self.cues[tokens],
            last=places[: len(last)],
            history_counts=counts[1],
            history=places[len(last) :],
            mark_counts=np.diff(marked),
            marked=self.marked[1][marked[0] : marked[-1]],
            marks=marks,
        )


def best_places(scores: Array, k: int) -> Array:
    """The places of the `k` highest scores, best first."""
    if len(scores) <= k:
        return np.argsort(-scores)
    places = np.argpartition(scores, -k)[-k:]
    return places[np.argsort(-scores[places])]
