"""For a search in NumPy: each edge's rows of some tables, times its walk's query."""

from collections.abc import Callable

import numpy as np
import torch

from ..files import Array
from ..ragged import sampled_product
from .source import ranges

# Rows that are copied and multiplied at a time, so that the copy stays in cache.
CHUNK = 512
# A walk with fewer edges is not worth calls of its own.
FEW_EDGES = 24

# A query for each walk, a table, and a row of it for each edge.
Lookup = tuple[Array, Array, Array]
# From each walk's number of edges, and the lookups to sum.
EdgeDots = Callable[[Array, list[Lookup]], Array]


def in_numpy(counts: Array, lookups: list[Lookup]) -> Array:
    ends, few = np.cumsum(counts), counts < FEW_EDGES
    places = ranges(ends[few] - counts[few], counts[few])
    chunks = [
        (walk, slice(first, min(first + CHUNK, ends[walk])))
        for walk in np.flatnonzero(~few).tolist()
        for first in range(ends[walk] - counts[walk], ends[walk], CHUNK)
    ]
    scores = np.zeros((len(lookups), ends[-1]), np.float32)
    for own, (queries, table, ids) in zip(scores, lookups, strict=True):
        rows = table.take(ids.take(places), 0)
        own[places] = np.einsum("ij,ij->i", rows, queries[few].repeat(counts[few], 0))
        for walk, chunk in chunks:
            table.take(ids[chunk], 0).dot(queries[walk], own[chunk])
    return scores.sum(0) if len(scores) > 1 else scores[0]


def by_sddmm(counts: Array, lookups: list[Lookup]) -> Array:
    """PyTorch's kernel copies no row, and uses every thread."""
    # Threads share whole rows, so a hub is cut into several.
    ends = np.cumsum(counts)
    offsets = np.sort(np.concatenate([np.arange(0, ends[-1], CHUNK), ends]))
    walks = ends.searchsorted(offsets[1:])
    scores = []
    for queries, table, ids in lookups:
        if len(ids) >= len(queries) * len(table):
            firsts = np.arange(len(queries)) * len(table)
            scores.append((queries @ table.T).take(ids + firsts.repeat(counts)))
        else:
            arrays = queries[walks], offsets, table, ids
            scores.append(sampled_product(*map(torch.from_numpy, arrays)).numpy())
    return sum(scores[1:], scores[0])
