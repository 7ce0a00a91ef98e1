"""The four kernel families on NumPy arrays, in float32.

Each function gives its output and a `backward` function. That takes an upstream gradient of the
output's shape, and gives the gradients of `(output * upstream).sum()`:

    states, backward = kernels.lstm(inputs, recurrent, offsets)
    d_inputs, d_recurrent = backward(np.ones_like(states))

`backward` repeats the forward pass, so leave the arrays unchanged until then. An id of -1 names no
row. See `Walker.open` for `device` and `threads`.
"""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._common import open_device
from .errors import InvalidError

__all__ = ["hinge_rank", "lstm", "mean_field", "relation_attention"]

Floats: TypeAlias = NDArray[np.float32]
Pair: TypeAlias = tuple[Floats, Floats]


def lstm(
    inputs: ArrayLike,
    recurrent: ArrayLike,
    offsets: ArrayLike,
    *,
    ids: ArrayLike | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> tuple[Floats, Callable[[ArrayLike], Pair]]:
    """An LSTM of H units in D directions, 1 or 2, over sequences of any lengths: `[tokens, D*H]`.

    Args:
        inputs: `[rows, D*4H]`, already `x @ W + b`, with the gates in the order i, f, g, o.
        recurrent: `[D*H, 4H]`.
        offsets: Sequence `s` is the tokens `offsets[s]:offsets[s + 1]`. Each starts from zeros.
        ids: Each token's row of `inputs`. By default, token `t` has row `t`.

    `backward` gives the gradients of `inputs` and `recurrent`.
    """
    table = _floats("inputs", inputs, 2)
    arguments = (
        open_device(device, threads),
        table,
        _ids("ids", np.arange(len(table)) if ids is None else ids, 1),
        _ids("offsets", offsets, 1),
        _floats("recurrent", recurrent, 2),
    )

    def backward(upstream: ArrayLike) -> Pair:
        _, d_inputs, d_recurrent = _native.lstm(
            *arguments, _floats("upstream", upstream, 2)
        )
        return d_inputs, d_recurrent

    return _native.lstm(*arguments, None)[0], backward


def relation_attention(
    offsets: ArrayLike,
    terms: Iterable[tuple[ArrayLike, ArrayLike, ArrayLike]],
    *,
    device: str = "auto",
    threads: int | None = None,
) -> tuple[Floats, Callable[[ArrayLike], list[Pair]]]:
    """Each edge's log-probability among the edges of its node: `[edges]`.

    Args:
        offsets: Node `n` has the edges `offsets[n]:offsets[n + 1]`.
        terms: Triples of `queries[nodes, W]`, `table[rows, W]` and `ids[edges]`, such as one for
            the edges' targets and one for their relations. The logit of edge `e` of node `n` is
            the sum, over the terms, of `queries[n] @ table[ids[e]]`.

    `backward` gives the gradients of `queries` and `table` for each term.
    """
    arguments = (
        open_device(device, threads),
        _ids("offsets", offsets, 1),
        [
            (
                _floats("queries", queries, 2),
                _floats("table", table, 2),
                _ids("ids", ids, 1),
            )
            for queries, table, ids in terms
        ],
    )

    def backward(upstream: ArrayLike) -> list[Pair]:
        _, *gradients = _native.relation_attention(*arguments, _column(upstream))
        return list(zip(gradients[::2], gradients[1::2], strict=True))

    return _native.relation_attention(*arguments, None)[0][:, 0], backward


def hinge_rank(
    queries: ArrayLike,
    table: ArrayLike,
    gold: ArrayLike,
    negatives: ArrayLike,
    *,
    device: str = "auto",
    threads: int | None = None,
) -> tuple[Floats, Callable[[ArrayLike], Floats]]:
    """For each query `q`, the sum of `max(0, n @ y - q @ (y - n))` over its negatives: `[queries]`.

    Args:
        queries: `[queries, W]`.
        table: `[rows, W]`, the vectors `y` and `n`.
        gold: `[queries]`, the row of each query's `y`.
        negatives: `[queries, N]`, the rows of its `n`. The gold row is skipped.

    `backward` gives the gradient of `queries`.
    """
    arguments = (
        open_device(device, threads),
        _floats("queries", queries, 2),
        _floats("table", table, 2),
        _ids("gold", gold, 1),
        _ids("negatives", negatives, 2),
    )

    def backward(upstream: ArrayLike) -> Floats:
        return _native.hinge_rank(*arguments, _column(upstream))[1]

    return _native.hinge_rank(*arguments, None)[0][:, 0], backward


def mean_field(
    evidence: ArrayLike,
    edges: ArrayLike,
    couplings: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    tolerance: float = 1e-5,
    max_sweeps: int = 250,
    device: str = "auto",
    threads: int | None = None,
) -> tuple[Floats, Callable[[ArrayLike], Pair]]:
    """Solves `x[i] = h[i] + sum(J[i, j] * tanh(x[j]))` for each row `h`: `[dialogs, nodes]`.

    Args:
        evidence: `[dialogs, nodes]`.
        edges: `[edges, 2]`, the ends of each undirected edge.
        couplings: `[labels]`, the J of each label.
        labels: `[edges]`. By default, every edge has label 0.
        tolerance: A row has settled once no field moves by more than this share of its largest
            input. One that has not after `max_sweeps`, at most 1,000, raises `InvalidError`.

    `backward` gives the gradients of `evidence` and `couplings` at the fixed point.
    """
    ends = _ids("edges", edges, 2)
    kinds = (
        np.zeros(len(ends), np.uint32) if labels is None else _ids("labels", labels, 1)
    )
    if ends.shape != (len(kinds), 2):
        raise InvalidError(
            f"edges must have the shape {(len(kinds), 2)}, not {ends.shape}"
        )
    arguments = (
        open_device(device, threads),
        _floats("evidence", evidence, 2),
        np.column_stack([ends, kinds]).ravel(),
        _floats("couplings", couplings, 1),
        (tolerance, max_sweeps),
    )

    def backward(upstream: ArrayLike) -> Pair:
        _, d_evidence, d_couplings = _native.mean_field(
            *arguments, _floats("upstream", upstream, 2)
        )
        return d_evidence, d_couplings[:, 0]

    return _native.mean_field(*arguments, None)[0], backward


def _array(name: str, values: ArrayLike, dimensions: int) -> NDArray[Any]:
    array = np.asarray(values)
    if array.ndim != dimensions:
        raise InvalidError(
            f"{name} must be {dimensions}-dimensional, not of shape {array.shape}"
        )
    return array


def _floats(name: str, values: ArrayLike, dimensions: int) -> Floats:
    return np.require(_array(name, values, dimensions), np.float32, ["C", "ALIGNED"])


def _column(upstream: ArrayLike) -> Floats:
    return _floats("upstream", upstream, 1)[:, np.newaxis]


def _ids(name: str, values: ArrayLike, dimensions: int) -> NDArray[np.uint32]:
    """A copy, in which -1 has wrapped to the id that names no row."""
    array = _array(name, values, dimensions)
    if array.size and (
        array.dtype.kind not in "iu" or array.min() < -1 or array.max() >= 2**31
    ):
        raise InvalidError(f"{name} must be integers from -1 to below 2**31")
    return array.astype(np.uint32, order="C")
