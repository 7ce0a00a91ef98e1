"""TransE training in PyTorch."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from harness.setup import Setup
from torch import Tensor

from .files import Array, File
from .job import Variants, Work, agree, agree_on_gradients, mixed_precision, with_graphs
from .optimizers import RowOptimizer, Rule

STEPS = 64


@dataclass
class Batch:
    # The distinct entities, and the places among them of the subjects, objects and negatives.
    entities: Tensor
    places: Tensor
    relations: Tensor


class Trainer:
    def __init__(self, model: File, setup: Setup, compiled: bool = False) -> None:
        self.model, self.setup, self.settings = model, setup, model.json("settings")
        if self.settings["popular"] or self.settings["decay"]:
            raise ValueError(
                "the twin draws its negatives uniformly, and keeps its rate"
            )
        rule = Rule(adamw=False, rate=self.settings["rate"])
        self.entities = RowOptimizer(self._tensor(model["entities"]), rule)
        self.relations = self._tensor(model["relations"]).requires_grad_()
        self.dense = rule.dense([self.relations], setup.on_cuda)
        self.losses = (
            torch.compile(self._losses, dynamic=True) if compiled else self._losses
        )

    def _tensor(self, values: Array) -> Tensor:
        return torch.as_tensor(values, device=self.setup.device)

    def triples(self) -> Array:
        degrees = np.diff(self.model.ids("graph.offsets"))
        columns = [
            self.model.ids(f"graph.edge_{it}") for it in ("relations", "targets")
        ]
        return np.stack([np.repeat(np.arange(len(degrees)), degrees), *columns], 1)

    def batch(self, triples: Array, negatives: Array) -> Batch:
        read = np.concatenate([triples[:, 0], triples[:, 2], negatives])
        entities, places = np.unique(read, return_inverse=True)
        return Batch(*map(self._tensor, [entities, places, triples[:, 1].copy()]))

    def epoch(self, rng: np.random.Generator, steps: int | None = None) -> list[Batch]:
        """The batches of one shuffle, or the first few."""
        triples, size = self.triples(), self.settings["batch_size"]
        order = rng.permutation(len(triples))
        draw = partial(
            rng.integers, len(self.entities.table), size=self.settings["negatives"]
        )
        firsts = range(0, len(triples), size)[:steps]
        return [self.batch(triples[order[it : it + size]], draw()) for it in firsts]

    def _losses(self, rows: Tensor, batch: Batch) -> Tensor:
        size = len(batch.relations)
        vectors = (rows * rows.square().sum(1, keepdim=True).rsqrt()).index_select(
            0, batch.places
        )
        subjects, objects, negatives = vectors.split(
            [size, size, len(vectors) - 2 * size]
        )
        moved = subjects + self.relations.index_select(0, batch.relations)
        queries = moved * self.settings["sharpness"]
        gold = (queries * objects).sum(1, keepdim=True)
        logits = torch.cat([gold, F.linear(queries, negatives).float()], 1)
        return F.cross_entropy(
            logits, batch.relations.new_zeros(size), reduction="none"
        )

    def _backward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        self.dense.zero_grad()
        rows = self.entities.read(batch.entities)
        with mixed_precision(self.setup):
            losses = self.losses(rows, batch)
        losses.sum().backward()
        return losses.detach(), rows

    def step(self, batch: Batch) -> Tensor:
        losses, rows = self._backward(batch)
        self.dense.step()
        self.entities.step(batch.entities, rows)
        return losses

    def check(self, export: File) -> None:
        batch = self.batch(export.ids("triples"), export.ids("negatives"))
        losses, rows = self._backward(batch)
        agree(self.setup, "the losses", losses, export["loss"])
        entities = self.entities.gradient(batch.entities, rows)
        found = {"entities": entities, "relations": self.relations.grad}
        agree_on_gradients(self.setup, found, export.group("gradients."))

    def save(self, path: Path) -> None:
        tables = {
            "entities": F.normalize(self.entities.table),
            "relations": self.relations,
        }
        self.model.save_with(
            {name: it.detach().cpu().numpy() for name, it in tables.items()}, path
        )


def variants(setup: Setup) -> Variants:
    def build(compiled: bool) -> Work:
        trainer = Trainer(File(setup.export("transe")), setup, compiled)
        trainer.check(File(setup.export("transe-step")))
        batches = trainer.epoch(np.random.default_rng(0), STEPS)
        triples = sum(len(it.relations) for it in batches)
        return Work(
            [partial(trainer.step, it) for it in batches], triples / len(batches)
        )

    found: Variants = {"row updates": partial(build, False)}
    found["row updates, torch.compile"] = partial(build, True)
    return with_graphs(setup, found)
