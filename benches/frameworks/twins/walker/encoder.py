"""The input encoder (Eq. 2 and 3) and the decoder's cell (Eq. 6)."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..lstm import Sequences
from ..ragged import Segments
from .source import Turns, ranges
from .weights import Weights

State = tuple[Tensor, Tensor]


class Batch:
    """Turns on the device."""

    def __init__(self, turns: Turns, buckets: int, device: str) -> None:
        tensor = partial(torch.as_tensor, device=device)
        words, places = np.unique(turns.words, return_inverse=True)
        self.words = tensor(words)
        self.sentences = Sequences.of(turns.lengths, places, buckets, device)
        self.history = Sequences.of(
            turns.history_counts, turns.history, min(buckets, 1), device
        )
        self.starts = Segments.of(tensor(turns.start_counts))
        self.shares = self.starts.spread(1 / tensor(turns.start_counts))
        self.entities, self.priors = tensor(turns.entities), tensor(turns.priors)
        self.last = tensor(turns.last)

        lengths = turns.lengths[turns.last]
        tokens = ranges(np.cumsum(turns.lengths)[turns.last] - lengths, lengths)
        # For each start, the tokens of its last sentence.
        self.heard = Segments.of(tensor(lengths))
        self.heard_tokens, self.heard_cues = tensor(tokens), tensor(turns.cues[tokens])

        self.marked = Segments.of(tensor(turns.mark_counts))
        self.marked_entities, self.marks = tensor(turns.marked), tensor(turns.marks)


@dataclass
class Encoded:
    """A row for each start, but `states` has one for each token."""

    entity: Tensor
    context: Tensor
    states: Tensor


class SequenceEncoder:
    def __init__(self, weights: Weights, name: str, buckets: int) -> None:
        self.lstm = weights.lstm(name, buckets)
        self.keys = weights.linear(f"{name}.keys")
        self.query = weights.linear(f"{name}.query")
        self.projection = weights.linear(f"{name}.projection")

    def pooled(self, states: Tensor, segments: Segments) -> Tensor:
        scores = self.query(self.keys(states).tanh()).squeeze(1)
        return segments.pool(states, segments.softmax(scores))


class Encoder:
    def __init__(self, weights: Weights, entities: Tensor, buckets: int) -> None:
        self.source, self.entities = weights.source, entities
        self.words = weights.constant(self.source.weight("encoder.words"))
        self.sentence = SequenceEncoder(weights, "encoder.sentence", buckets)
        self.dialog = SequenceEncoder(weights, "encoder.dialog", min(buckets, 1))
        self.mixer = weights.linear("encoder.mixer")

    def __call__(self, batch: Batch, words: Tensor, dropout: float) -> Encoded:
        """`words` are the vectors of `batch.words`."""
        states = self.sentence.lstm(drop(words, dropout), batch.sentences)
        sentences = self.sentence.pooled(states, batch.sentences.segments)
        earlier = self.dialog.lstm(drop(sentences, dropout), batch.history)
        history = self.dialog.pooled(earlier, batch.history.segments)

        entity = self.entities.index_select(0, batch.entities)[:, : self.source.size]
        mean = entity
        if self.source.is_paper and len(entity) > batch.starts.count:
            mean = batch.starts.spread(batch.starts.pool(entity, batch.shares))
        last = drop(sentences.index_select(0, batch.last), dropout)
        modalities = [
            mean,
            self.sentence.projection(last),
            batch.starts.spread(self.dialog.projection(drop(history, dropout))),
        ]
        stacked = torch.stack(modalities, 1)
        alpha = self.mixer(stacked.flatten(1)).sigmoid().softmax(1)
        return Encoded(entity, (alpha.unsqueeze(2) * stacked).sum(1), states)


class Cell:
    def __init__(self, weights: Weights) -> None:
        self.input_gate = weights.linear("cell.input_gate")
        self.candidate = weights.linear("cell.candidate")
        self.output_gate = weights.linear("cell.output_gate")

    def __call__(self, z: Tensor, h: Tensor, c: Tensor) -> State:
        gate, candidate = self.input_gate(h, c).sigmoid(), self.candidate(z, h).tanh()
        c = torch.lerp(c, candidate.float(), gate.float())
        return self.output_gate(z, h, c).sigmoid() * c.tanh(), c


def drop(x: Tensor, rate: float) -> Tensor:
    return F.dropout(x, rate) if rate else x
