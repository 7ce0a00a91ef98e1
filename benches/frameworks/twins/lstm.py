"""The BiLSTM, packed or as two padded one-way LSTMs, which oneDNN and cuDNN fuse."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from .files import Array
from .ragged import Segments

# In place of a number of length buckets.
PACKED = 0


def layout_name(buckets: int) -> str:
    return {PACKED: "packed", 1: "padded"}.get(buckets, f"{buckets} length buckets")


@dataclass
class Sequences:
    segments: Segments
    # The input's row for each place that the LSTMs read.
    ids: Tensor
    # For each token and direction, its place in what the LSTMs write.
    places: Tensor
    # Steps and sequences of each bucket, or the sequences at each step when packed.
    shapes: list[tuple[int, int]]
    batch_sizes: Tensor

    @staticmethod
    def of(lengths: Array, ids: Array, buckets: int, device: str) -> "Sequences":
        """`ids` lists the sequences' tokens end to end."""
        firsts = np.cumsum(lengths) - lengths
        order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
        read, shapes, batch_sizes = [np.zeros(0, np.int64)], [], []
        places, written = np.zeros((len(ids), 2), np.int64), 0
        for bucket in _buckets(order, lengths, max(buckets, 1)):
            steps = np.arange(lengths[bucket[0]])[:, None]
            live = steps < lengths[bucket]
            forward = firsts[bucket] + steps
            if buckets == PACKED:
                batch_sizes = live.sum(1)
                read.append(ids[forward[live]])
                places[forward[live]] = np.arange(2 * len(ids)).reshape(-1, 2)
                continue
            shapes.append(live.shape)
            backward = firsts[bucket] + lengths[bucket] - 1 - steps
            for direction, tokens in enumerate([forward, backward]):
                read.append(ids[np.where(live, tokens, 0)].ravel())
                places[tokens[live], direction] = written + np.flatnonzero(live)
                written += live.size
        return Sequences(
            Segments.of(torch.as_tensor(lengths, device=device)),
            torch.as_tensor(np.concatenate(read), device=device),
            torch.as_tensor(places.ravel(), device=device),
            shapes,
            torch.as_tensor(batch_sizes),
        )


def _buckets(order: Array, lengths: Array, count: int) -> list[Array]:
    """Cuts sequences of falling length, each time where that saves the most padding."""
    buckets = [order] if len(order) else []

    def savings(bucket: Array) -> Array:
        return (lengths[bucket[0]] - lengths[bucket]) * np.arange(len(bucket), 0, -1)

    while 0 < len(buckets) < count:
        place = max(range(len(buckets)), key=lambda it: savings(buckets[it]).max())
        cut = savings(buckets[place]).argmax()
        if cut == 0:
            break
        buckets[place : place + 1] = np.split(buckets[place], [cut])
    return buckets


class BiLstm:
    """From kgdial's `[D, 8H]` input weights, `[1, 8H]` bias and `[2H, 4H]` recurrent weights."""

    def __init__(
        self, inputs: Array, bias: Array, recurrent: Array, buckets: int, device: str
    ) -> None:
        self.hidden, packed = len(recurrent) // 2, buckets == PACKED
        self.modules = [
            nn.LSTM(len(inputs), self.hidden, bidirectional=packed, device=device)
            for _ in range(1 if packed else 2)
        ]
        self.directions = [it for module in self.modules for it in module.all_weights]
        halves = [np.split(it, 2) for it in (inputs.T, recurrent, bias[0])]
        with torch.no_grad():
            for own, w, u, b in zip(self.directions, *halves, strict=True):
                for weight, values in zip(own, [w, u.T, b, 0 * b], strict=True):
                    weight.copy_(torch.as_tensor(values))
                own[3].requires_grad_(False)
        self.parameters = [it for own in self.directions for it in own[:3]]

    def stored(self, of: Callable[[Tensor], Tensor]) -> list[Tensor]:
        """The three weights, or with `of` their gradients, as kgdial lays them out."""
        w, u, b = ([of(own[it]) for own in self.directions] for it in range(3))
        return [torch.cat(w).T, torch.cat(b)[None], torch.cat([it.T for it in u])]

    def __call__(self, inputs: Tensor, sequences: Sequences) -> Tensor:
        """`[tokens, 2H]`."""
        read = inputs.index_select(0, sequences.ids)
        if len(read) == 0:
            return read.new_zeros(0, 2 * self.hidden)
        if not sequences.shapes:
            packed = PackedSequence(read, sequences.batch_sizes)
            written = self.modules[0](packed)[0].data.reshape(-1, self.hidden)
        else:
            shapes = [shape for shape in sequences.shapes for _ in self.modules]
            parts = read.split([steps * count for steps, count in shapes])
            written = torch.cat(
                [
                    self.modules[place % 2](part.view(*shape, -1))[0].flatten(0, 1)
                    for place, (part, shape) in enumerate(
                        zip(parts, shapes, strict=True)
                    )
                ]
            )
        return written.index_select(0, sequences.places).view(-1, 2 * self.hidden)
