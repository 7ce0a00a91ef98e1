"""Training steps of both models."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from harness.setup import Setup
from torch import Tensor

from ..job import (
    Variants,
    Work,
    agree,
    agree_on_gradients,
    mixed_precision,
    with_graphs,
)
from ..lstm import PACKED
from ..optimizers import RowOptimizer, Rule
from ..ragged import hinge_rank
from .decoders import GuidedDecoder, PaperDecoder
from .encoder import Batch, Encoded
from .frontier import Frontier
from .model import Model, Style
from .source import Source, TurnList

WORDS = "encoder.words"
TIMED_EXAMPLES = 1024
# Each takes time to capture.
MOST_GRAPHS = 24
# The optimiser and the dropout of `Recipe::new`.
PAPER_RECIPE = Rule(adamw=False, rate=0.01), 0.0
DEFAULT_RECIPE = Rule(adamw=True, rate=3e-3, weight_decay=0.1), 0.2


@dataclass
class Lesson:
    batch: Batch
    # For each hop of the paper's model: the gold target and relation, each with its negatives.
    hinges: list[tuple[Tensor, Tensor, Tensor, Tensor]]
    # For each hop of the default model: its choices, and the gold ones' places among them.
    choices: list[tuple[Frontier, Tensor]]


class Trainer:
    def __init__(self, source: Source, style: Style, setup: Setup) -> None:
        self.source, self.setup = source, setup
        self.model = model = Model(source, style, setup.device)
        self.turns = TurnList(source, "train")
        rule, self.dropout = PAPER_RECIPE if source.is_paper else DEFAULT_RECIPE
        self.dense = rule.dense(model.weights.parameters, setup.on_cuda)
        self.words = RowOptimizer(model.encoder.words, rule)
        self.walk_loss = self._walk_loss
        if style.compiled:
            self.walk_loss = torch.compile(self._walk_loss, dynamic=True)

    def lesson(self, first: int, end: int) -> Lesson:
        """The host's work for a batch, which is not timed."""
        graph, device = self.model.graph, self.setup.device
        turns = self.turns.take(first, end, self.setup.share_sentences)
        lesson = Lesson(Batch(turns, self.model.style.buckets, device), [], [])
        keys = graph.mark_keys(lesson.batch)

        def column(name: str) -> Tensor:
            rows = self.source.export[f"train.{name}"].reshape(len(self.turns), -1)
            return torch.as_tensor(rows[first:end].astype(np.int64), device=device)

        def find(starts: Tensor, entities: Tensor) -> Tensor:
            wanted = graph.keys(starts, entities)
            places = torch.searchsorted(keys, wanted).clamp(max=len(keys) - 1)
            return (places + 1) * (keys[places] == wanted)

        states, taken = lesson.batch.entities, None
        for hop in range(self.source.hops):
            edges = column(f"hop{hop}.edges")[:, 0]
            if self.source.is_paper:
                wrong = column(f"hop{hop}.wrong_entities")
                if hop + 1 == self.source.hops:
                    wrong = torch.cat([wrong, column("wrong_ends")], 1)
                relations = graph.relations[edges], column(f"hop{hop}.wrong_relations")
                lesson.hinges.append((graph.targets[edges], wrong, *relations))
            else:
                frontier = graph.frontier(states, find, taken)
                gold = frontier.edges.offsets[:-1] + edges - graph.edge_starts[states]
                lesson.choices.append((frontier, gold))
            states, taken = graph.next[edges], edges
        return lesson

    def _walk_loss(self, lesson: Lesson, encoded: Encoded, dropout: float) -> Tensor:
        decoder, terms = self.model.decoder, []
        if isinstance(decoder, PaperDecoder):
            queries = decoder.queries(encoded.entity, encoded.context)
            for (h, attended), hinges in zip(queries, lesson.hinges, strict=True):
                terms.append(hinge_rank(h, self.model.entities, *hinges[:2]))
                terms.append(hinge_rank(attended, decoder.relations, *hinges[2:]))
        if isinstance(decoder, GuidedDecoder):
            state = encoded.entity, torch.zeros_like(encoded.entity)
            hops = decoder.prepare(lesson.batch, encoded, dropout)
            for shared, (frontier, gold) in zip(hops, lesson.choices, strict=True):
                scores, state = decoder.step(
                    lesson.batch, shared, frontier, state, dropout
                )
                terms.append(-scores.index_select(0, gold))
        return torch.stack(terms).sum(0)

    def _backward(self, lesson: Lesson, dropout: float) -> tuple[Tensor, Tensor]:
        """The examples' losses, and the word vectors that were read."""
        self.dense.zero_grad()
        words = self.words.read(lesson.batch.words)
        with mixed_precision(self.setup):
            encoded = self.model.encoder(lesson.batch, words, dropout)
            # Checking without the recipe's dropout would compile another graph.
            walk_loss = self.walk_loss if dropout == self.dropout else self._walk_loss
            losses = walk_loss(lesson, encoded, dropout)
        losses.sum().backward()
        return losses.detach(), words

    def step(self, lesson: Lesson) -> Tensor:
        losses, words = self._backward(lesson, self.dropout)
        self.dense.step()
        self.words.step(lesson.batch.words, words)
        return losses

    def check(self) -> None:
        """Before any step, the losses and every gradient must be kgdial's."""
        expected = self.source.export["loss"]
        lesson = self.lesson(0, len(expected))
        losses, words = self._backward(lesson, 0.0)
        agree(self.setup, "the losses", losses, expected)
        found = self.model.weights.stored(
            lambda it: torch.zeros_like(it) if it.grad is None else it.grad
        )
        found[WORDS] = self.words.gradient(lesson.batch.words, words)
        agree_on_gradients(self.setup, found, self.source.export.group("gradients."))

    def save(self, path: Path) -> None:
        stored = {**self.model.weights.stored(torch.detach), WORDS: self.words.table}
        changed = {f"weights.{name}": it.cpu().numpy() for name, it in stored.items()}
        self.source.model.save_with(changed, path)


def variants(setup: Setup, source: Source, batch_size: int) -> Variants:
    examples = max(TIMED_EXAMPLES, 2 * batch_size)
    if setup.on_cuda:
        examples = min(examples, MOST_GRAPHS * batch_size)

    def build(style: Style) -> Work:
        trainer = Trainer(source, style, setup)
        trainer.check()
        size = min(batch_size, len(trainer.turns))
        firsts = range(0, min(examples, len(trainer.turns)) - size + 1, size)
        lessons = [trainer.lesson(first, first + size) for first in firsts]
        return Work([partial(trainer.step, it) for it in lessons], size)

    small = batch_size <= 64
    layouts = [1, PACKED] if setup.on_cuda else [2, 1] if small else [6, 3]
    sampled, gathered = (None, None) if source.is_paper else ("SDDMM", "gather")
    styles = [Style(it, sampled) for it in layouts]
    if setup.on_cuda:
        styles.append(Style(1, gathered))
    if setup.plain:
        styles.append(Style(PACKED, gathered))
    if setup.compile:
        styles.append(Style(layouts[0], gathered, compiled=True))
    return with_graphs(setup, {str(it): partial(build, it) for it in styles})
