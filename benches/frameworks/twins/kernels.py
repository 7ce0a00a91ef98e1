"""The kernel families alone, forward and backward. Like ours, each differentiates ½·Σ out²."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from harness.setup import Setup
from torch import Tensor

from . import mean_field
from .files import Array, File
from .job import Variants, Work, agree, agree_on_gradients, mixed_precision, with_graphs
from .lstm import PACKED, BiLstm, Sequences, layout_name
from .ragged import DOTS, Segments, dense_dots, expand, hinge_rank

FAMILIES = ["lstm", "relation-attention", "hinge-rank", "mean-field"]


class Case:
    def __init__(self, setup: Setup, data: dict[str, Array]) -> None:
        self.setup, self.data = setup, data

    def __getitem__(self, name: str) -> Tensor:
        values = self.data[name]
        values = values.astype(np.int64) if values.dtype == np.uint32 else values
        return torch.as_tensor(values, device=self.setup.device)

    def work(
        self,
        forward: Callable[[], Tensor],
        wanted: list[Tensor],
        named: Callable[[list[Tensor]], dict[str, Tensor]],
        items: int,
    ) -> Work:
        def step() -> tuple[Tensor, list[Tensor]]:
            with mixed_precision(self.setup):
                out = forward()
            return out.detach(), torch.autograd.grad(out, wanted, out.detach())

        out, gradients = step()
        agree(self.setup, "the output", out, self.data["out"])
        expected = {
            name[2:]: it for name, it in self.data.items() if name.startswith("d_")
        }
        agree_on_gradients(self.setup, named(gradients), expected)
        return Work([step], items)

    def lstm(self, buckets: int) -> Work:
        data, device, words = (
            self.data,
            self.setup.device,
            self["words"].requires_grad_(),
        )
        lengths = np.diff(data["offsets"].astype(np.int64))
        sequences = Sequences.of(
            lengths, data["tokens"].astype(np.int64), buckets, device
        )
        lstm = BiLstm(data["input"], data["bias"], data["recurrent"], buckets, device)

        def named(gradients: list[Tensor]) -> dict[str, Tensor]:
            of = dict(zip(lstm.parameters, gradients[1:], strict=True))
            stored = [gradients[0], *lstm.stored(of.__getitem__)]
            return dict(
                zip(["words", "input", "bias", "recurrent"], stored, strict=True)
            )

        forward = partial(lstm, words, sequences)
        return self.work(forward, [words, *lstm.parameters], named, len(lengths))

    def relation_attention(self, method: str, compiled: bool = False) -> Work:
        names = ["entity_queries", "relation_queries"]
        queries = [self[it].requires_grad_() for it in names]
        nodes, offsets, total = self["nodes"], self["offsets"], self.data["out"].size
        targets, edge_relations = self["targets"], self["edge_relations"]
        entities, relations = self["entities"], self["relations"]

        def attend(sets: Segments, edges: Tensor) -> Tensor:
            of_targets = DOTS[method](
                queries[0], sets, entities, targets.index_select(0, edges)
            )
            of_relations = dense_dots(
                queries[1], sets, relations, edge_relations.index_select(0, edges)
            )
            return sets.log_softmax(of_targets + of_relations)

        run = torch.compile(attend) if compiled else attend
        return self.work(
            lambda: run(*expand(offsets[nodes], offsets[nodes + 1], total)),
            queries,
            lambda gradients: dict(zip(names, gradients, strict=True)),
            len(nodes),
        )

    def hinge_rank(self, run: Callable[..., Tensor]) -> Work:
        queries, gold = self["queries"].requires_grad_(), self["gold"]
        forward = partial(
            run, queries, self["table"], gold, self["negatives"].view(len(gold), -1)
        )
        return self.work(forward, [queries], lambda it: {"queries": it[0]}, len(gold))


def variants(setup: Setup, family: str) -> Variants:
    case = Case(setup, File(setup.data / "kernels.safetensors").group(f"{family}."))
    found: Variants
    if family == "mean-field":
        return mean_field.kernel_variants(setup, case.data)
    if family == "lstm":
        layouts = [1, PACKED] if setup.on_cuda else [3, 2, 4, 1, PACKED]
        found = {layout_name(it): partial(case.lstm, it) for it in layouts}
    elif family == "relation-attention":
        found = {it: partial(case.relation_attention, it) for it in ("SDDMM", "gather")}
        found["gather, torch.compile"] = partial(
            case.relation_attention, "gather", True
        )
    else:
        found = {"gather": partial(case.hinge_rank, hinge_rank)}
        found["gather, torch.compile"] = partial(
            case.hinge_rank, torch.compile(hinge_rank)
        )
    return with_graphs(setup, found)
