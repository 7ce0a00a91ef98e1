"""What every twin offers: variants of a job, each of which is checked before it is timed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from harness.setup import Setup

from .files import Array

Step = Callable[[], object]

# Of the length of the expected values. A hinge or a ReLU at its corner can cost more than rounding.
TOLERANCES = {"f32": 1e-3, "tf32": 3e-2, "f16": 5e-2, "bf16": 2e-1}


@dataclass
class Work:
    steps: Sequence[Step]
    # The turns, dialogs or triples of one step.
    items: float


# By name: builds the variant, checks it against kgdial, and returns its work.
Variants = dict[str, Callable[[], Work]]


class Disagreement(Exception):
    """A twin computes something other than kgdial does."""


def agree(
    setup: Setup, what: str, found: Any, expected: Array, floor: float = 1e-6
) -> None:
    """Values below `floor` in length count as that long."""
    if torch.is_tensor(found):
        found = found.detach().float().cpu().numpy()
    found = np.reshape(found, expected.shape)
    counted = ~(np.isneginf(found) & np.isneginf(expected))
    length = max(np.linalg.norm(expected[counted]), floor)
    error = np.linalg.norm(found[counted] - expected[counted]) / length
    if not error <= TOLERANCES[setup.precision]:
        raise Disagreement(f"{what}: {error:.2g} away from kgdial's, relatively")


def agree_on_gradients(
    setup: Setup, found: dict[str, Any], expected: dict[str, Array]
) -> None:
    if found.keys() != expected.keys():
        raise Disagreement(f"only one side trains {found.keys() ^ expected.keys()}")
    # A gradient that should be zero is rounding error on both sides.
    floor = 1e-4 * max(np.linalg.norm(it) for it in expected.values())
    for name, gradient in expected.items():
        agree(setup, f"the gradient of {name}", found[name], gradient, floor)


def agree_on_ranking(
    setup: Setup, what: str, found: tuple[Array, Array], expected: tuple[Array, Array]
) -> None:
    """Each is ids and scores, with a row for each ranking. Near ties may come in any order."""
    (ids, scores), (our_ids, our_scores) = found, expected
    known = np.isfinite(our_scores)
    margin = TOLERANCES[setup.precision] * np.abs(our_scores[known]).mean()
    with np.errstate(invalid="ignore"):
        close = (scores == our_scores) | (np.abs(scores - our_scores) <= margin)
        tied = ~(-np.diff(our_scores, prepend=np.inf, append=np.nan) > 2 * margin)
    right = close & ((ids == our_ids) | tied[:, :-1] | tied[:, 1:] | ~known)
    # A near tie at the edge of a beam changes what follows it.
    if right.mean() < 0.97:
        raise Disagreement(f"{what}: {1 - right.mean():.0%} of the places differ")


def mixed_precision(setup: Setup) -> Any:
    """The context of a forward pass."""
    dtype = {"f16": torch.float16, "bf16": torch.bfloat16}.get(setup.precision)
    return torch.autocast(
        setup.device.split(":")[0], dtype, dtype is not None, cache_enabled=False
    )


def graphed(work: Work) -> Work:
    """A CUDA graph for each step, so that no batch is padded to the shape of another."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for step in [*work.steps, *work.steps[:2]]:
            step()
    torch.cuda.current_stream().wait_stream(side)
    pool, graphs = torch.cuda.graph_pool_handle(), []
    for step in work.steps:
        graphs.append(torch.cuda.CUDAGraph())
        with torch.cuda.graph(graphs[-1], pool=pool):
            step()
    # The steps own the memory that their graphs read.
    replays = [Replay(*pair) for pair in zip(graphs, work.steps, strict=True)]
    return Work(replays, work.items)


@dataclass
class Replay:
    graph: Any
    step: Step

    def __call__(self) -> None:
        self.graph.replay()


def with_graphs(setup: Setup, variants: Variants) -> Variants:
    """On CUDA, adds each variant again under CUDA graphs."""

    def captured(build: Callable[[], Work]) -> Callable[[], Work]:
        return lambda: graphed(build())

    again = {f"{name}, CUDA graphs": captured(it) for name, it in variants.items()}
    return {**again, **variants} if setup.on_cuda else variants
