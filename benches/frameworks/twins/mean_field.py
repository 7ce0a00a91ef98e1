"""Mean field by Gauss-Seidel sweeps over the colours, in SciPy and in `torch.sparse`."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse
import torch
from harness.setup import Setup

from .files import Array, File
from .job import Variants, Work, agree, agree_on_ranking, with_graphs

CHECKED_DIALOGS = 32
TIMED_DIALOGS = 256
KERNEL_SWEEPS = 8


class SciPy:
    """The two libraries differ in these calls, and share those of `xp`."""

    name, xp = "SciPy", np

    def array(self, values: Array) -> Any:
        return values

    def matrix(self, matrix: Any) -> Any:
        return matrix

    def product(self, matrix: Any, x: Any) -> Any:
        return matrix @ x

    def top_k(self, fields: Any, k: int) -> tuple[Array, Array]:
        """For each column."""
        rows = np.ascontiguousarray(fields.T)
        nodes = np.argpartition(rows, -k, 1)[:, -k:]
        nodes = np.take_along_axis(
            nodes, np.argsort(-np.take_along_axis(rows, nodes, 1)), 1
        )
        return nodes, np.take_along_axis(rows, nodes, 1)


class TorchSparse(SciPy):
    name, xp = "torch.sparse", torch

    def __init__(self, device: str) -> None:
        self.device = device

    def array(self, values: Array) -> Any:
        return torch.as_tensor(values, device=self.device)

    def matrix(self, matrix: Any) -> Any:
        parts = map(self.array, [matrix.indptr, matrix.indices, matrix.data])
        return torch.sparse_csr_tensor(*parts, matrix.shape, check_invariants=False)

    def product(self, matrix: Any, x: Any) -> Any:
        if x.shape[1] == 1:
            return torch.mv(matrix, x[:, 0])[:, None]
        return (matrix @ x).contiguous()

    def top_k(self, fields: Any, k: int) -> tuple[Array, Array]:
        scores, nodes = fields.T.contiguous().topk(k)
        return nodes.cpu().numpy(), scores.cpu().numpy()


class EmbeddingBag(TorchSparse):
    """PyTorch's other sparse product."""

    name = "embedding_bag"

    def matrix(self, matrix: Any) -> Any:
        return [
            self.array(it) for it in (matrix.indptr[:-1], matrix.indices, matrix.data)
        ]

    def product(self, matrix: Any, x: Any) -> Any:
        offsets, ids, weights = matrix
        return torch.nn.functional.embedding_bag(
            ids, x, offsets, mode="sum", per_sample_weights=weights
        )


@dataclass
class Evidence:
    dialogs: int
    # For each colour: places in its `[nodes, dialogs]`, none twice, and their strengths.
    colours: list[tuple[Any, Any]]


class Field:
    def __init__(
        self,
        library: SciPy,
        weights: Array,
        neighbours: Array,
        offsets: Array,
        ends: list[int],
    ) -> None:
        self.library, self.nodes = library, ends[-1]
        indices = neighbours.astype(np.int32), offsets.astype(np.int32)
        whole = scipy.sparse.csr_array((weights, *indices), (self.nodes, self.nodes))
        self.colours = [slice(*it) for it in pairwise([0, *ends])]
        self.matrices = [library.matrix(whole[it]) for it in self.colours]
        self.zeros = library.array(np.zeros(1, np.float32))

    def evidence(
        self, nodes: Array, dialogs: Array, strengths: Array, count: int
    ) -> Evidence:
        places, repeats = np.unique(nodes * count + dialogs, return_inverse=True)
        summed, colours = np.bincount(repeats, strengths).astype(np.float32), []
        for colour in self.colours:
            own = (colour.start * count <= places) & (places < colour.stop * count)
            parts = places[own] - colour.start * count, summed[own]
            colours.append((self.library.array(parts[0]), self.library.array(parts[1])))
        return Evidence(count, colours)

    def blank(self, dialogs: int) -> Any:
        shape = self.nodes, dialogs
        return self.library.xp.zeros(
            shape, dtype=self.zeros.dtype, device=self.zeros.device
        )

    def solve(
        self, evidence: Evidence, sweeps: range, tolerance: float | None
    ) -> tuple[list[Any], Any]:
        """Each colour's fields, and the means unless it settled, which it tests in each of `sweeps`."""
        xp, means = self.library.xp, self.blank(evidence.dialogs)
        # The first colour has no input yet.
        places, strengths = evidence.colours[0]
        means.reshape(-1)[places] = xp.tanh(strengths)
        fields: list[Any] = [None] * len(self.colours)
        for sweep in range(1, sweeps.stop):
            tests = sweep > 1 and sweep in sweeps
            change = signal = self.zeros
            for colour in range(sweep == 1, len(fields)):
                field = self.library.product(self.matrices[colour], means)
                before, fields[colour] = fields[colour], field
                if tests and colour:
                    signal = xp.maximum(signal, xp.amax(abs(field), 0))
                places, strengths = evidence.colours[colour]
                if len(places):
                    field.reshape(-1)[places] += strengths
                if tests and colour:
                    before -= field
                    change = xp.maximum(change, xp.amax(xp.abs(before, out=before), 0))
                    if (
                        colour + 1 == len(fields)
                        and (change <= tolerance * signal).all()
                    ):
                        return fields, None
                xp.tanh(field, out=means[self.colours[colour]])
        return fields, means


def libraries(setup: Setup, dialogs: int) -> list[SciPy]:
    found: list[SciPy] = [TorchSparse(setup.device)]
    found += [EmbeddingBag(setup.device)] * (dialogs > 1)
    return found if setup.on_cuda else [*found, SciPy()]


def ranking_variants(setup: Setup, batch_size: int) -> Variants:
    export = File(setup.export("ikg"))
    settings, offsets = export.json("settings"), export.ids("evidence.offsets")
    nodes, strengths = export.ids("evidence.values"), export["evidence.weights"]
    sweeps, top = (
        range(settings["min_sweeps"], settings["max_sweeps"] + 1),
        settings["top"],
    )

    def build(library: SciPy, tile: int) -> Work:
        matrix = [export[f"couplings.{it}"] for it in ("weights", "values", "offsets")]
        field = Field(
            library,
            matrix[0],
            matrix[1],
            matrix[2],
            [end for _, end in settings["colours"]],
        )

        def evidence(first: int, count: int) -> Evidence:
            bounds = offsets[first : first + count + 1]
            own, count = slice(bounds[0], bounds[-1]), len(bounds) - 1
            dialogs = np.repeat(np.arange(count), np.diff(bounds))
            return field.evidence(nodes[own], dialogs, strengths[own], count)

        def rank(tiles: list[Evidence]) -> list[tuple[Array, Array]]:
            solved = (field.solve(it, sweeps, settings["tolerance"])[0] for it in tiles)
            return [library.top_k(fields[-1], top) for fields in solved]

        def tiles(first: int, count: int) -> list[Evidence]:
            return [
                evidence(it, tile)
                for it in range(first, min(first + count, len(offsets) - 1), tile)
            ]

        best, fields = map(
            np.concatenate, zip(*rank(tiles(0, CHECKED_DIALOGS)), strict=True)
        )
        ours = [
            export[f"best.{it}"].reshape(-1, top)[: len(best)]
            for it in ("values", "weights")
        ]
        found = best + field.colours[-1].start, fields
        agree_on_ranking(setup, "the best entities", found, (ours[0], ours[1]))
        steps = [tiles(it, batch_size) for it in range(0, TIMED_DIALOGS, batch_size)]
        dialogs = sum(it.dialogs for step in steps for it in step)
        return Work([partial(rank, it) for it in steps], dialogs / len(steps))

    # Smaller tiles stay in a CPU's cache.
    sizes = {batch_size} if setup.on_cuda else {min(batch_size, it) for it in (16, 64)}
    return {
        library.name + f", tiles of {tile}" * (tile < batch_size): partial(
            build, library, tile
        )
        for library in libraries(setup, batch_size)
        for tile in sorted(sizes)
    }


def kernel_variants(setup: Setup, data: dict[str, Array]) -> Variants:
    """Eight sweeps, then eight of the adjoint, which is less work than autograd's."""
    ends, lanes = data["colour_ends"].tolist(), int(data["lanes"].item())
    coupling, count = data["coupling"].item(), data["out"].size // ends[-1]
    tiles, rest = np.divmod(data["places"].astype(np.int64), ends[-1] * lanes)
    nodes, dialogs = rest // lanes, tiles * lanes + rest % lanes
    expected = (
        data["out"].reshape(-1, ends[-1], lanes).transpose(1, 0, 2).reshape(-1, count)
    )

    def build(library: SciPy, tile: int) -> Work:
        weights, xp = np.full(len(data["neighbours"]), coupling, np.float32), library.xp
        field = Field(library, weights, data["neighbours"], data["offsets"], ends)
        owned = [np.flatnonzero(dialogs // tile == it) for it in range(count // tile)]
        inputs = [
            (
                field.evidence(
                    nodes[own], dialogs[own] % tile, data["strengths"][own, 0], tile
                ),
                library.array(nodes[own] * tile + dialogs[own] % tile),
            )
            for own in owned
        ]

        def both_passes(evidence: Evidence, places: Any) -> tuple[list[Any], Any, Any]:
            fields, means = field.solve(
                evidence, range(KERNEL_SWEEPS + 1, KERNEL_SWEEPS + 1), None
            )
            slopes, adjoint, of_coupling = 1 - means * means, field.blank(tile), 0
            for sweep in range(KERNEL_SWEEPS):
                for colour, matrix, upstream in zip(
                    field.colours, field.matrices, fields, strict=True
                ):
                    inputs = library.product(matrix, adjoint)
                    if sweep + 1 == KERNEL_SWEEPS:
                        of_coupling += inputs.reshape(-1) @ means[colour].reshape(-1)
                    if xp is torch:
                        torch.addcmul(
                            upstream, inputs, slopes[colour], out=adjoint[colour]
                        )
                    else:
                        inputs *= slopes[colour]
                        np.add(inputs, upstream, out=adjoint[colour])
            return fields, adjoint.reshape(-1)[places], of_coupling / coupling

        def step() -> list[tuple[list[Any], Any, Any]]:
            return [both_passes(*it) for it in inputs]

        fields, of_strengths, of_coupling = zip(*step(), strict=True)
        agree(
            setup, "the fields", xp.hstack([xp.vstack(it) for it in fields]), expected
        )
        agree(
            setup,
            "d_strengths",
            xp.hstack(of_strengths),
            data["d_strengths"][np.hstack(owned)],
        )
        agree(setup, "d_coupling", sum(of_coupling), data["d_coupling"])
        return Work([step], count)

    found: Variants = {
        library.name + f", tiles of {tile}" * (tile < count): partial(
            build, library, tile
        )
        for library in libraries(setup, count)
        for tile in sorted({count} if setup.on_cuda else {lanes, count})
    }
    return with_graphs(setup, found)
