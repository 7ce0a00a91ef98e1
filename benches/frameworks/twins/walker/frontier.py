"""The choices that a batch of walks has at one hop."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ..ragged import Segments, expand
from .encoder import Batch
from .weights import Weights

# From starts and entities to their rows of `Batch.marks`.
FindMarks = Callable[[Tensor, Tensor], Tensor]


@dataclass
class Arrival:
    edges: Tensor
    targets: Tensor
    relations: Tensor
    marks: Tensor


@dataclass
class Frontier:
    """What the default decoder reads. Training has it built ahead."""

    # For each walk: its start, its row at the hop before, and its step from there.
    starts: Tensor | None
    parents: Tensor | None
    arrival: Arrival | None
    groups: Segments
    group_relations: Tensor
    edges: Segments
    ids: Tensor
    # For each edge: its place among the groups, its row of the entities' table, and its marks.
    edge_groups: Tensor
    reached: Tensor
    marks: Tensor


class Graph:
    """The walk graph on the device."""

    def __init__(self, weights: Weights) -> None:
        walk, tensor = weights.source.walk, weights.constant
        self.entities = walk.entities
        self.edge_starts = tensor(walk.edge_starts)
        self.group_starts = tensor(walk.group_starts)
        self.group_relations = tensor(walk.group_relations)
        self.edge_groups = tensor(walk.edge_groups)
        self.relations, self.targets = tensor(walk.relations), tensor(walk.targets)
        self.next = tensor(walk.next)

    def edges(self, states: Tensor, hop: int) -> tuple[Segments, Tensor]:
        """No walk stops before its first hop."""
        ends = self.edge_starts[states + 1]
        return expand(self.edge_starts[states], ends - 1 if hop == 0 else ends)

    def frontier(
        self,
        states: Tensor,
        find: FindMarks,
        edges_taken: Tensor | None,
        starts: Tensor | None = None,
        parents: Tensor | None = None,
    ) -> Frontier:
        edges, ids = self.edges(states, 0 if edges_taken is None else 1)
        first_groups = self.group_starts[states]
        groups, group_ids = expand(first_groups, self.group_starts[states + 1])
        shifts = edges.spread(groups.offsets[:-1] - first_groups)
        reached = self.next.index_select(0, ids).clamp_(max=self.entities)
        own = torch.arange(len(states), device=ids.device) if starts is None else starts
        arrival = None
        if edges_taken is not None:
            at = self.targets[edges_taken]
            relations = self.relations[edges_taken]
            arrival = Arrival(edges_taken, at, relations, find(own, at))
        return Frontier(
            starts=starts,
            parents=parents,
            arrival=arrival,
            groups=groups,
            group_relations=self.group_relations.index_select(0, group_ids),
            edges=edges,
            ids=ids,
            edge_groups=self.edge_groups.index_select(0, ids).add_(shifts),
            reached=reached,
            marks=find(edges.spread(own), reached),
        )

    def keys(self, starts: Tensor, entities: Tensor) -> Tensor:
        return torch.add(entities, starts, alpha=self.entities + 1)

    def mark_keys(self, batch: Batch) -> Tensor:
        """Ascending."""
        return self.keys(batch.marked.owners, batch.marked_entities)
