"""Ragged sets in PyTorch: nothing is padded to the largest degree."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


@dataclass
class Segments:
    offsets: Tensor
    # Each item's segment.
    owners: Tensor

    @staticmethod
    def of(lengths: Tensor, total: int | None = None) -> "Segments":
        """Knowing the `total` spares a GPU a wait."""
        offsets = F.pad(lengths.cumsum(0), (1, 0))
        return Segments(offsets, torch.repeat_interleave(lengths, output_size=total))

    @property
    def count(self) -> Any:
        return self.offsets.shape[0] - 1

    def spread(self, x: Tensor) -> Tensor:
        """Each segment's row, for each of its items."""
        return x.index_select(0, self.owners)

    def sum(self, x: Tensor) -> Tensor:
        return x.new_zeros(self.count, *x.shape[1:]).index_add(0, self.owners, x)

    def pool(self, vectors: Tensor, weights: Tensor) -> Tensor:
        return self.sum(vectors * weights.unsqueeze(1))

    def _shifted(self, x: Tensor) -> Tensor:
        x = x.float()
        peaks = x.new_full((self.count,), -torch.inf)
        peaks = peaks.scatter_reduce(0, self.owners, x.detach(), "amax")
        return x - self.spread(peaks)

    def softmax(self, x: Tensor) -> Tensor:
        powers = self._shifted(x).exp()
        return powers / self.spread(self.sum(powers))

    def log_softmax(self, x: Tensor) -> Tensor:
        shifted = self._shifted(x)
        return shifted - self.spread(self.sum(shifted.exp()).log())


def expand(
    starts: Tensor, ends: Tensor, total: int | None = None
) -> tuple[Segments, Tensor]:
    """A segment for each range, and the numbers in it."""
    segments = Segments.of(ends - starts, total)
    places = torch.arange(len(segments.owners), device=starts.device)
    return segments, places + segments.spread(starts - segments.offsets[:-1])


# For each item: its segment's query · its row of a constant table.
Dots = Callable[[Tensor, Segments, Tensor, Tensor], Tensor]


def gathered_dots(queries: Tensor, of: Segments, table: Tensor, ids: Tensor) -> Tensor:
    return (of.spread(queries) * table.index_select(0, ids)).sum(1)


def dense_dots(queries: Tensor, of: Segments, table: Tensor, ids: Tensor) -> Tensor:
    """Scores the whole table, which pays when the items are many."""
    return F.linear(queries, table).flatten()[of.owners * len(table) + ids].float()


def sampled_product(
    queries: Tensor, offsets: Tensor, table: Tensor, ids: Tensor
) -> Tensor:
    """SDDMM. A sparse matrix can't hold more values than a dense one, which limits the ids."""
    shape, zeros = (len(queries), len(table)), queries.new_zeros(len(ids))
    pattern = torch.sparse_csr_tensor(
        offsets, ids, zeros, shape, check_invariants=False
    )
    torch.sparse.sampled_addmm(pattern, queries, table.T, beta=0.0, out=pattern)
    return pattern.values()


class _SampledProduct(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, offsets: Tensor, table: Tensor, ids: Tensor
    ) -> Tensor:
        ctx.save_for_backward(offsets, table, ids)
        return sampled_product(queries, offsets, table, ids)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None, None]:
        offsets, table, ids = ctx.saved_tensors
        gradient = F.embedding_bag(
            ids,
            table,
            offsets,
            mode="sum",
            per_sample_weights=upstream.contiguous(),
            include_last_offset=True,
        )
        return gradient, None, None, None


def sampled_dots(queries: Tensor, of: Segments, table: Tensor, ids: Tensor) -> Tensor:
    """SDDMM forward and an embedding bag backward, so no items × width matrix is made."""
    if len(ids) >= len(queries) * len(table):
        return dense_dots(queries, of, table, ids)
    return _SampledProduct.apply(queries.float().contiguous(), of.offsets, table, ids)


DOTS: dict[str, Dots] = {
    "SDDMM": sampled_dots,
    "gather": gathered_dots,
    "dense": dense_dots,
}


def hinge_rank(queries: Tensor, table: Tensor, gold: Tensor, wrong: Tensor) -> Tensor:
    """Eq. 5, with one dot product for each negative."""
    golds = table.index_select(0, gold)
    rivals = F.embedding(wrong, table)
    if torch.compiler.is_compiling():
        # The compiler fuses this form with the lookup.
        scores = (rivals * (golds + queries).unsqueeze(1)).sum(2)
    else:
        scores = torch.bmm((golds + queries).unsqueeze(1), rivals.mT).squeeze(1)
    margins = scores - (queries * golds).sum(1, keepdim=True)
    return (margins.relu() * (wrong != gold.unsqueeze(1))).sum(1)
