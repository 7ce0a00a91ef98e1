"""Beam search over a batch of turns, in PyTorch: the twin of evaluation."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import torch
from harness.setup import Setup
from torch import Tensor

from ..job import Variants, Work, agree_on_ranking, mixed_precision
from ..lstm import PACKED
from ..ragged import Segments, dense_dots
from .decoders import PaperDecoder
from .encoder import Batch
from .model import Model, Style
from .source import Source, TurnList, best_places

CHECKED_TURNS = 32


@dataclass
class Listing:
    """`[turns, top]` each, best first. Spare places score −∞."""

    scores: Tensor
    ends: Tensor
    edges: list[Tensor]


def top_k(scores: Tensor, turns: Segments, k: int) -> tuple[Tensor, Tensor]:
    """Each turn's best scores, and their places."""
    firsts = turns.offsets[:-1]
    if scores.is_cuda:
        width = max(int(turns.offsets.diff().max()), k)
        shifts = torch.arange(turns.count, device=scores.device) * width - firsts
        places = torch.arange(len(scores), device=scores.device) + turns.spread(shifts)
        padded = scores.new_full((turns.count, width), -torch.inf)
        padded.view(-1)[places] = scores
        best, columns = padded.topk(k)
    else:
        # Padding every turn to the size of a hub's costs a CPU more than this loop,
        # and NumPy's selection is quicker than PyTorch's.
        best = scores.new_full((turns.count, k), -torch.inf)
        columns = torch.zeros((turns.count, k), dtype=torch.int64)
        values, kept, places = scores.numpy(), best.numpy(), columns.numpy()
        for turn, (start, end) in enumerate(pairwise(turns.offsets.tolist())):
            own = best_places(values[start:end], k)
            kept[turn, : len(own)], places[turn, : len(own)] = values[start + own], own
    return best, (columns + firsts.unsqueeze(1)).clamp_(max=len(scores) - 1)


class Searcher:
    def __init__(self, model: Model, setup: Setup) -> None:
        self.model, self.setup = model, setup
        self._tables: dict[str, Tensor] = {}

    def _table(self, name: str, rows: int, empty: float, dtype: torch.dtype) -> Tensor:
        """Scratch with a place for each entity in each row. Its user puts `empty` back."""
        size = rows * (self.model.graph.entities + 1)
        if len(self._tables.get(name, ())) < size:
            device = self.setup.device
            self._tables[name] = torch.full((size,), empty, dtype=dtype, device=device)
        return self._tables[name]

    def _merged(self, scores: Tensor, ends: Tensor, turns: Segments) -> Tensor:
        """Each entity's score, at its best path: the maximum, or the sum of probabilities."""
        keys = self.model.graph.keys(turns.owners, ends)
        table = self._table("merged", turns.count, -torch.inf, torch.float32)
        table.scatter_reduce_(0, keys, scores, "amax")
        winners = (table.index_select(0, keys) == scores).nonzero().squeeze(1)
        own, merged = keys.index_select(0, winners), scores.index_select(0, winners)
        if not self.model.source.is_paper:
            table.index_fill_(0, own, 0.0).index_add_(0, keys, scores.exp())
            merged = table.index_select(0, own).log_()
        # Of paths that tie, one keeps the score.
        places = torch.arange(len(own), dtype=table.dtype, device=table.device)
        table.index_copy_(0, own, places)
        merged.masked_fill_(table.index_select(0, own) != places, -torch.inf)
        table.index_fill_(0, own, -torch.inf)
        return torch.full_like(scores, -torch.inf).index_copy_(0, winners, merged)

    @torch.inference_mode()
    def search(self, batch: Batch, top: int, paths: bool) -> list[Listing]:
        """The best entities, and then the best paths if they are wanted."""
        if len(batch.entities) == 0:
            return []
        with mixed_precision(self.setup):
            return self._search(batch, top, paths)

    def _search(self, batch: Batch, top: int, paths: bool) -> list[Listing]:
        model, graph, decoder = self.model, self.model.graph, self.model.decoder
        words = model.encoder.words.index_select(0, batch.words)
        encoded = model.encoder(batch, words, 0.0)
        if isinstance(decoder, PaperDecoder):
            queries = decoder.queries(encoded.entity, encoded.context)
        else:
            shared = decoder.prepare(batch, encoded, 0.0)
            state = encoded.entity, torch.zeros_like(encoded.entity)
            marks = self._table("marks", len(batch.entities), 0, torch.int64)
            marked = graph.mark_keys(batch)
            marks[marked] = torch.arange(1, len(marked) + 1, device=marks.device)

        def find(starts: Tensor, entities: Tensor) -> Tensor:
            return marks.index_select(0, graph.keys(starts, entities))

        walks, states, so_far = batch.starts, batch.entities, batch.priors
        starts = torch.arange(len(states), device=states.device)
        parents: Tensor | None = None
        trails: list[Tensor] = []
        for hop in range(model.source.hops):
            if isinstance(decoder, PaperDecoder):
                edges, ids = graph.edges(states, hop)
                scores = self._paper_scores(decoder, queries[hop], starts, edges, ids)
            else:
                taken = trails[-1] if trails else None
                frontier = graph.frontier(states, find, taken, starts, parents)
                edges, ids = frontier.edges, frontier.ids
                scores, state = decoder.step(batch, shared[hop], frontier, state, 0.0)
            scores += edges.spread(so_far)
            turns = Segments(edges.offsets[walks.offsets], edges.spread(walks.owners))
            if hop + 1 == model.source.hops:
                break
            best, places = top_k(scores, turns, max(top, model.source.settings["beam"]))
            live = best > -torch.inf
            walks, so_far, places = Segments.of(live.sum(1)), best[live], places[live]
            parents = edges.owners[places]
            trails = [*(it[parents] for it in trails), ids[places]]
            starts, states = starts[parents], graph.next[trails[-1]]

        if not isinstance(decoder, PaperDecoder):
            marks[marked] = 0
        ends = graph.targets.index_select(0, ids)
        if not model.source.round_trips:
            scores.masked_fill_(
                ends == edges.spread(batch.entities[starts]), -torch.inf
            )

        def listing(scores: Tensor) -> Listing:
            best, places = top_k(scores, turns, top)
            steps = [*(it[edges.owners[places]] for it in trails), ids[places]]
            return Listing(best.cpu(), ends[places].cpu(), [it.cpu() for it in steps])

        entities = listing(self._merged(scores, ends, turns))
        return [entities, listing(scores)] if paths else [entities]

    def _paper_scores(
        self,
        decoder: PaperDecoder,
        queries: tuple[Tensor, Tensor],
        starts: Tensor,
        edges: Segments,
        ids: Tensor,
    ) -> Tensor:
        """Eq. 8. The queries depend on the start alone."""
        model, (h, attended) = self.model, queries
        by_start = Segments(edges.offsets, edges.spread(starts))
        relations = model.graph.relations.index_select(0, ids)
        targets = model.graph.targets.index_select(0, ids)
        if model.dots is dense_dots:
            of_targets = dense_dots(h, by_start, model.entities, targets)
        else:
            of_targets = model.dots(h[starts], edges, model.entities, targets)
        return of_targets + dense_dots(attended, by_start, decoder.relations, relations)


def _work(
    setup: Setup,
    source: Source,
    turns: TurnList,
    style: Style,
    size: int,
    top: int | None,
) -> Work:
    """Batches of `size` turns. With a `top` of its own it ranks only entities."""
    searcher, our_top = (
        Searcher(Model(source, style, setup.device), setup),
        source.export.json("top"),
    )

    def batch(first: int, count: int) -> Batch:
        taken = turns.take(first, min(first + count, len(turns)), setup.share_sentences)
        return Batch(taken, style.buckets, setup.device)

    found = searcher.search(batch(0, CHECKED_TURNS), our_top, True)
    for kind, it in zip(["entities", "paths"], found, strict=True):
        ranking = it.ends.numpy(), it.scores.numpy()
        expected = turns.best(kind, len(it.ends))
        agree_on_ranking(setup, f"the best {kind}", ranking, expected)
    batches = [batch(first, size) for first in range(0, len(turns), size)]
    steps = [
        partial(searcher.search, it, top or our_top, top is None) for it in batches
    ]
    return Work(steps, len(turns) / len(batches))


def variants(setup: Setup, source: Source) -> Variants:
    """From the given starts."""
    if setup.on_cuda:
        tried = [(Style(1, "SDDMM"), 256), (Style(PACKED, "gather"), 128)]
    else:
        tried = [(Style(4, "SDDMM"), 64), (Style(3, "SDDMM"), 32)]
    if source.is_paper:
        tried.append((Style(tried[0][0].buckets, "dense"), tried[0][1]))
    if setup.plain:
        tried.append((Style(PACKED, "gather"), 16))
    work = partial(_work, setup, source, TurnList(source, "given"))
    return {
        f"batch {size}, {style}": partial(work, style, size, None)
        for style, size in tried
    }


def single_turns(setup: Setup, source: Source, top: int) -> Variants:
    """From the linked starts."""
    styles = [
        Style(1, "SDDMM"),
        Style(PACKED, "dense" if source.is_paper else "gather"),
    ]
    work = partial(_work, setup, source, TurnList(source, "linked"))
    return {f"PyTorch, {style}": partial(work, style, 1, top) for style in styles}
