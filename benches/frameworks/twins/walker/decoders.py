"""The paper's decoder (Eq. 6 to 8), and the default model's softmax over real edges."""

import torch
from torch import Tensor

from ..ragged import Dots
from .encoder import Batch, Cell, Encoded, State, drop
from .frontier import Frontier
from .weights import Weights

HEADS = ["entity_query", "entity_weights", "edge_weights", "mark_weights"]
HEADS += ["relation_query", "cue_weight"]


class PaperDecoder:
    def __init__(self, weights: Weights) -> None:
        self.hops = weights.source.hops
        self.relations = weights.constant(weights.source.weight("transe.relations"))
        self.of_state = weights.linear("walk.relation_attention", inputs=[0])
        self.of_context = weights.linear("walk.relation_attention", inputs=[1])
        self.cell = Cell(weights)

    def queries(self, entity: Tensor, context: Tensor) -> list[tuple[Tensor, Tensor]]:
        """For each hop, the vectors to match with an edge's target and its relation."""
        h, c, queries = entity, torch.zeros_like(entity), []
        shared = self.of_context(context)
        for _ in range(self.hops):
            attended = (self.of_state(h) + shared).sigmoid() @ self.relations
            h, c = self.cell(h + attended, h, c)
            queries.append((h, attended))
        return queries


def carry(x: Tensor, rows: Tensor | None) -> Tensor:
    return x if rows is None else x.index_select(0, rows)


class GuidedDecoder:
    def __init__(self, weights: Weights, entities: Tensor, dots: Dots) -> None:
        source, linear = weights.source, weights.linear
        self.size, self.entities, self.dots = source.size, entities, dots
        self.gain = source.gain
        self.edge_features = weights.constant(source.export["features.edges"])
        self.cues, self.relation_names = map(weights.constant, source.cue_tables())
        self.relations = weights.matrix("walk.relations")
        self.likeness = weights.matrix("walk.likeness")
        hops = [f"walk.hop{hop}" for hop in range(source.hops)]
        self.plans = [linear(f"{hop}.plan") for hop in hops]
        self.token_attention = linear(*(f"{hop}.attention" for hop in hops))
        self.cue_gates = linear(*(f"{hop}.cue_gate" for hop in hops))
        self.feedback, self.attention = (
            linear("walk.feedback"),
            linear("walk.attention"),
        )
        self.cell, self.hidden = Cell(weights), linear("walk.hidden")
        self.heads = linear(*(f"walk.{name}" for name in HEADS))
        widths = [source.weight(f"walk.{name}.bias").size for name in HEADS]
        # The entities' table has their features too, so the first two heads are one query.
        self.widths = [widths[0] + widths[1], *widths[2:]]

    def _amplified(self, x: Tensor, dropout: float) -> Tensor:
        return drop(x * self.gain, dropout)

    def prepare(
        self, batch: Batch, encoded: Encoded, dropout: float
    ) -> list[tuple[Tensor, ...]]:
        """For each hop, what all the walks of a start share."""
        heard, states = batch.heard, encoded.states.index_select(0, batch.heard_tokens)
        scores, gates = self.token_attention(states), self.cue_gates(states).sigmoid()
        cues = self.cues[batch.heard_cues]
        like_start = torch.nn.functional.pad(
            encoded.entity @ self.likeness, (0, self.widths[0] - self.size)
        )
        shared = []
        for hop, plan in enumerate(self.plans):
            start = self._amplified(encoded.entity, dropout)
            summary = drop(heard.pool(states, heard.softmax(scores[:, hop])), dropout)
            planned = plan(encoded.context, start, summary)
            asked = heard.pool(cues, gates[:, hop])
            shared.append((start, encoded.context, planned, asked, like_start))
        return shared

    def step(
        self,
        batch: Batch,
        shared: tuple[Tensor, ...],
        frontier: Frontier,
        state: State,
        dropout: float,
    ) -> tuple[Tensor, State]:
        """Each edge's log-probability, and the next state."""
        context, plan, asked, like_start = (
            carry(it, frontier.starts) for it in shared[1:]
        )
        h, c = (carry(it, frontier.parents) for it in state)
        seen = [shared[0]]
        if arrival := frontier.arrival:
            at = self.entities.index_select(0, arrival.targets)
            node = self._amplified(at[:, : self.size], dropout)
            relation = self.relations.index_select(0, arrival.relations)
            relation = self._amplified(relation, dropout)
            h = self.feedback(h, node, relation).tanh()
            edge, marks = self.edge_features[arrival.edges], batch.marks[arrival.marks]
            seen = [node, relation, edge, at[:, self.size :], marks]

        groups, edges, ids = frontier.groups, frontier.edges, frontier.group_relations
        leaving = (
            self.relations.index_select(0, ids) if torch.is_grad_enabled() else None
        )
        alpha = groups.softmax(
            self._matches(self.attention(h, context), frontier, leaving)
        )
        if leaving is None:
            attended = torch.nn.functional.embedding_bag(
                ids,
                self.relations,
                groups.offsets[:-1],
                mode="sum",
                per_sample_weights=alpha,
            )
        else:
            attended = groups.pool(leaving, alpha)
        h, c = self.cell(h + attended, h, c)

        hidden = drop((plan + self.hidden(h, *seen)).relu(), dropout)
        heads = self.heads(hidden).split(self.widths, 1)
        entity_query, edge_weights, mark_weights, relation_query, cue_weight = heads
        of_groups = self._matches(relation_query, frontier, leaving) + self.dots(
            asked * cue_weight, groups, self.relation_names, ids
        )
        logits = (
            of_groups.index_select(0, frontier.edge_groups)
            + self.dots(
                entity_query + like_start, edges, self.entities, frontier.reached
            )
            + self.dots(edge_weights, edges, self.edge_features, frontier.ids)
            + self.dots(mark_weights, edges, batch.marks, frontier.marks)
        )
        return edges.log_softmax(logits), (h, c)

    def _matches(
        self, queries: Tensor, frontier: Frontier, leaving: Tensor | None
    ) -> Tensor:
        """With each group's relation. Only training needs a copy of those, for their gradient."""
        if leaving is None:
            return self.dots(
                queries, frontier.groups, self.relations, frontier.group_relations
            )
        return (frontier.groups.spread(queries) * leaving).sum(1)
