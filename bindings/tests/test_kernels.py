"""Each kernel family against NumPy in float64, and its gradients against central differences."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pytest
from kgdial import InvalidError, kernels
from numpy.typing import NDArray

Array = NDArray[Any]
OFFSETS = [0, 3, 3, 4, 9]


def random(*shapes: tuple[int, ...]) -> list[Array]:
    rng = np.random.default_rng(len(shapes))
    return [rng.normal(0, 0.5, shape) for shape in shapes]


def check(
    reference: Callable[..., Array],
    arguments: Sequence[Array],
    output: Array,
    backward: Callable[[Array], Sequence[Array]],
) -> None:
    assert output.dtype == np.float32
    np.testing.assert_allclose(output, reference(*arguments), rtol=1e-4, atol=1e-5)
    rng = np.random.default_rng(7)
    upstream = rng.normal(size=output.shape)
    for place, (argument, gradient) in enumerate(
        zip(arguments, backward(upstream), strict=True)
    ):
        assert gradient.shape == argument.shape
        step = 1e-6 * rng.normal(size=argument.shape)
        ahead, behind = (
            reference(*arguments[:place], argument + it, *arguments[place + 1 :])
            for it in (step, -step)
        )
        change = ((ahead - behind) * upstream).sum() / 2
        assert change != 0 and (gradient * step).sum() == pytest.approx(
            change, rel=1e-3
        )


@pytest.mark.parametrize(
    ("directions", "ids"), [(1, None), (2, [4, 0, 0, 8, 2, 4, 1, 7, 4])]
)
def test_lstm(directions: int, ids: list[int] | None) -> None:
    units = 5

    def reference(inputs: Array, recurrent: Array) -> Array:
        tokens = inputs[ids or slice(None)].reshape(-1, directions, 4 * units)
        states = np.zeros((len(tokens), directions, units))
        for direction, weights in enumerate(np.split(recurrent, directions)):
            for start, end in pairwise(OFFSETS):
                h = c = np.zeros(units)
                for token in range(start, end)[:: -1 if direction else 1]:
                    gates = (tokens[token, direction] + h @ weights).reshape(4, units)
                    i, f, _, o = 1 / (1 + np.exp(-gates))
                    c = f * c + i * np.tanh(gates[2])
                    h = states[token, direction] = o * np.tanh(c)
        return states.reshape(len(tokens), -1)

    inputs, recurrent = random(
        (9, directions * 4 * units), (directions * units, 4 * units)
    )
    output, backward = kernels.lstm(
        np.asfortranarray(inputs), recurrent, OFFSETS, ids=ids
    )
    check(reference, [inputs, recurrent], output, backward)


def test_relation_attention() -> None:
    targets, relations = [5, 1, 1, 0, 2, 3, 4, 5, 6], [0, 1, 2, 0, 0, 1, 1, 2, 2]
    owners = np.repeat(range(4), np.diff(OFFSETS))

    def reference(queries: Array, entities: Array, asked: Array, kinds: Array) -> Array:
        logits = (queries[owners] * entities[targets]).sum(1)
        logits += (asked[owners] * kinds[relations]).sum(1)
        return np.array(logits - np.log(np.bincount(owners, np.exp(logits))[owners]))

    arguments = queries, entities, asked, kinds = random((4, 6), (7, 6), (4, 2), (3, 2))
    terms = [(queries, entities, targets), (asked, kinds, relations)]
    output, backward = kernels.relation_attention(OFFSETS, terms)
    check(
        reference,
        arguments,
        output,
        lambda it: [g for pair in backward(it) for g in pair],
    )


def test_hinge_rank() -> None:
    queries, table = random((3, 4), (6, 4))
    gold, negatives = np.array([0, 5, 2]), np.array([[1, 2, 3], [5, -1, 0], [4, 4, 1]])

    def reference(queries: Array) -> Array:
        y, n, q = table[gold][:, None], table[negatives], queries[:, None]
        counts = (negatives >= 0) & (negatives != gold[:, None])
        return np.array(((n * y - q * (y - n)).sum(2).clip(0) * counts).sum(1))

    output, backward = kernels.hinge_rank(
        queries, table, gold, np.asfortranarray(negatives)
    )
    check(reference, [queries], output, lambda it: [backward(it)])


@pytest.mark.parametrize("labels", [None, [0, 1, 1, 0, 1, 0]])
def test_mean_field(labels: list[int] | None) -> None:
    # A triangle needs a third colour, and node 6 has no edge.
    edges = np.array([[0, 1], [1, 2], [2, 0], [2, 3], [4, 3], [5, 2]])

    def reference(evidence: Array, couplings: Array) -> Array:
        matrix = np.zeros((7, 7))
        matrix[edges[:, 0], edges[:, 1]] = couplings[labels or 0]
        fields = evidence
        for _ in range(100):
            fields = evidence + np.tanh(fields) @ (matrix + matrix.T)
        return fields

    (evidence,), couplings = random((3, 7)), np.array([0.2, -0.15] if labels else [0.2])
    output, backward = kernels.mean_field(evidence, edges, couplings, labels=labels)
    check(reference, [evidence, couplings], output, backward)


def test_an_empty_batch_gives_empty_results() -> None:
    none, table = np.zeros((0, 4)), np.ones((1, 4))
    output, backward = kernels.lstm(none, table, [0])
    assert output.shape == (0, 1) and not backward(output)[1].any()
    assert kernels.relation_attention([0], [(none, table, [])])[0].shape == (0,)
    assert kernels.hinge_rank(none, table, [], none)[0].shape == (0,)
    assert kernels.mean_field(none, [[0, 1]], [0.1])[0].shape == (0, 4)


ONES = np.ones((2, 8))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: kernels.lstm(ONES, ONES, [0, 3]), "must end at 2"),
        (lambda: kernels.lstm(ONES, ONES, []), "must end at 2"),
        (lambda: kernels.lstm(ONES, ONES, [0, 3, 2]), "never fall"),
        (lambda: kernels.lstm(ONES, ONES[:1], [0, 2]), "D·H × 4H"),
        (lambda: kernels.lstm(ONES[:, :0], ONES[:, :0], [0, 2]), "column"),
        (lambda: kernels.lstm(ONES, ONES, [0, 1], ids=[2]), "ids holds 2"),
        (lambda: kernels.lstm(ONES, ONES, [0, 1], ids=[0.5]), "ids must be integers"),
        (lambda: kernels.lstm(ONES, ONES, [0, 1], ids=[2**32]), "ids must be integers"),
        (lambda: kernels.lstm(ONES[0], ONES, [0, 2]), "inputs must be 2-dimensional"),
        (lambda: kernels.lstm(ONES, ONES, [0, 2])[1](ONES), r"the output is \(2, 2\)"),
        (
            lambda: kernels.relation_attention([0, 1], [(ONES, ONES, [0])]),
            "2 queries for 1 nodes",
        ),
        (lambda: kernels.relation_attention([0], []), "one term or more"),
        (lambda: kernels.hinge_rank(ONES, ONES, [0], [[1], [0]]), "gold ids"),
        (lambda: kernels.mean_field(ONES, [[0, 8]], [0.1]), "nodes below 8"),
        (
            lambda: kernels.mean_field(ONES, [[0, 1, 2]], [0.1]),
            "edges must have the shape",
        ),
        (
            lambda: kernels.mean_field(ONES, [[0, 1]], [0.9], max_sweeps=1),
            "has not settled",
        ),
        (lambda: kernels.mean_field(ONES, [[0, 1]], [0.1])[1](ONES.T), "the output is"),
    ],
)
def test_bad_arrays_name_their_cause(call: Callable[[], object], cause: str) -> None:
    with pytest.raises(InvalidError, match=cause):
        call()
