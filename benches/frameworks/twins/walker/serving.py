"""One turn: the network in ONNX Runtime and the search in NumPy, or on CUDA both in PyTorch."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from harness.setup import Setup

from ..files import Array
from ..job import Variants, Work, agree_on_ranking
from . import onnx_network, search
from .edge_dots import EdgeDots, by_sddmm, in_numpy
from .source import MARKS, Source, TurnList, Turns, best_places, ranges

TOP = 10
MASKED = np.float32(-1e30)


def feed(turn: Turns) -> dict[str, Array]:
    """The encoder's inputs, but for the starts' vectors."""
    live = np.arange(max(turn.lengths.max(initial=0), 1)) < turn.lengths[:, None]
    words, cues = np.zeros(live.shape, np.int64), np.full(live.shape, -1)
    words[live], cues[live] = turn.words, turn.cues
    return {
        "words": np.ascontiguousarray(words.T),
        "lengths": turn.lengths.astype(np.int32),
        "mask": (~live * MASKED)[:, None],
        "last": turn.last,
        "cues": cues[turn.last],
        "history": (turn.history if len(turn.history) else np.zeros(1, np.int64))[
            :, None
        ],
        "history_length": turn.history_counts.astype(np.int32),
    }


@dataclass
class Beam:
    """A row for each walk."""

    states: Array
    starts: Array
    scores: Array
    parents: Array
    trails: list[Array]


class Server:
    def __init__(self, source: Source, threads: int, dots: EdgeDots) -> None:
        self.source, self.walk, self.dots = source, source.walk, dots
        self.entities = source.entities()
        self.encoder = onnx_network.encoder(source, threads)
        self.totals = np.zeros(self.walk.entities, np.float32)
        if source.is_paper:
            self.relations = source.weight("transe.relations")
            return
        self.first_hop, self.later_hop = (
            onnx_network.guided_hop(source, it, threads) for it in (True, False)
        )
        self.edge_features = source.export["features.edges"]
        self.reached = np.minimum(self.walk.next, self.walk.entities)
        self.columns = np.zeros(len(source.weight("walk.relations")), np.int64)
        self.mark_rows = np.zeros((0, len(self.entities)), np.int64)

    def ask(
        self, turn: Turns, inputs: dict[str, Array], top: int
    ) -> tuple[Array, Array, list[Array]]:
        """The best entities, their scores, and each hop's edge on their best paths."""
        source, walk, count = self.source, self.walk, len(turn.entities)
        if count == 0:
            return turn.entities, turn.priors, []
        vectors = self.entities[turn.entities, : source.size]
        encoded = self.encoder.run(None, {**inputs, "entity": vectors})
        if not source.is_paper:
            if len(self.mark_rows) < count:
                self.mark_rows = np.zeros((count, len(self.entities)), np.int64)
            marked = np.repeat(np.arange(count), turn.mark_counts), turn.marked
            self.mark_rows[marked] = np.arange(1, len(turn.marks))
            state = vectors, np.zeros_like(vectors)

        beam = Beam(turn.entities, np.arange(count), turn.priors, np.arange(count), [])
        for hop in range(source.hops):
            firsts = walk.edge_starts[beam.states]
            counts = walk.edge_starts[beam.states + 1] - firsts - (hop == 0)
            ids, ends = ranges(firsts, counts), np.cumsum(counts)
            targets = walk.targets.take(ids)
            if source.is_paper:
                h, attended = encoded[2 * hop : 2 * hop + 2]
                scores = self._paper_scores(h, attended, beam, counts, ids, targets)
            else:
                scores, state = self._guided_scores(
                    turn, encoded, state, beam, counts, ids
                )
            if hop + 1 == source.hops:
                break
            places = best_places(scores, max(top, source.settings["beam"]))
            parents, edges = ends.searchsorted(places, "right"), ids[places]
            trails = [*(it[parents] for it in beam.trails), edges]
            beam = Beam(
                walk.next[edges], beam.starts[parents], scores[places], parents, trails
            )

        if not source.is_paper:
            self.mark_rows[marked] = 0
        if not source.round_trips:
            scores[targets == np.repeat(turn.entities[beam.starts], counts)] = -np.inf
        places, merged = self._best_entities(scores, targets, top)
        parents = ends.searchsorted(places, "right")
        return (
            targets[places],
            merged,
            [*(it[parents] for it in beam.trails), ids[places]],
        )

    def _best_entities(
        self, scores: Array, targets: Array, top: int
    ) -> tuple[Array, Array]:
        """The places of their best paths, and their scores."""
        merged = scores
        if not self.source.is_paper:
            self.totals[targets] = 0
            np.add.at(self.totals, targets, np.exp(scores))
            merged = self.totals.take(targets)
        # The first few distinct entities are among the best paths, unless many share one.
        enough = 4 * top
        while True:
            places = best_places(merged, enough)
            places = places[np.lexsort([-scores[places], -merged[places]])]
            firsts = np.sort(np.unique(targets[places], return_index=True)[1])
            if len(firsts) > top or enough >= len(merged):
                break
            enough *= 4
        places = places[firsts[:top]]
        places = places[scores[places] > -np.inf]
        return places, merged[places] if self.source.is_paper else np.log(
            merged[places]
        )

    def _paper_scores(
        self,
        h: Array,
        attended: Array,
        beam: Beam,
        counts: Array,
        ids: Array,
        targets: Array,
    ) -> Array:
        of_walks = attended.dot(self.relations.T)[beam.starts] + beam.scores[:, None]
        firsts = np.arange(len(counts)) * len(self.relations)
        scores = of_walks.take(self.walk.relations.take(ids) + firsts.repeat(counts))
        return scores + self.dots(counts, [(h[beam.starts], self.entities, targets)])

    def _guided_scores(
        self,
        turn: Turns,
        encoded: list[Array],
        state: tuple[Array, Array],
        beam: Beam,
        counts: Array,
        ids: Array,
    ) -> tuple[Array, tuple[Array, Array]]:
        walk, size, hop = self.walk, self.source.size, len(beam.trails)
        walks = np.arange(len(counts))
        first_groups = walk.group_starts[beam.states]
        group_counts = walk.group_starts[beam.states + 1] - first_groups
        group_relations = walk.group_relations.take(ranges(first_groups, group_counts))
        leaving = np.flatnonzero(np.bincount(group_relations))
        self.columns[leaving] = np.arange(len(leaving))
        mask = np.full((len(walks), len(leaving)), MASKED)
        groups = np.repeat(walks, group_counts), self.columns.take(group_relations)
        mask[groups] = 0
        inputs = {
            "h": state[0][beam.parents],
            "c": state[1][beam.parents],
            "plan": encoded[2 * hop][beam.starts],
            "asked": encoded[2 * hop + 1][beam.starts],
            "context": encoded[-2][beam.starts],
            "leaving": leaving,
            "mask": mask,
        }
        if hop > 0:
            taken = beam.trails[-1]
            at = walk.targets[taken]
            inputs["node"] = self.entities[at, :size]
            inputs["counts"] = self.entities[at, size:]
            inputs["relation"] = walk.relations[taken]
            inputs["edge"] = self.edge_features[taken]
            inputs["marks"] = turn.marks[self.mark_rows[beam.starts, at]]
        network = self.later_hop if hop else self.first_hop
        h, c, of_relations, heads = network.run(None, inputs)
        heads[:, :size] += encoded[-1][beam.starts]

        width, firsts = self.entities.shape[1], np.cumsum(counts) - counts
        reached = self.reached.take(ids)
        shifts = np.cumsum(group_counts) - group_counts - first_groups
        logits = of_relations[groups].take(
            walk.edge_groups.take(ids) + np.repeat(shifts, counts)
        )
        marks = self.mark_rows.take(
            reached + np.repeat(beam.starts * len(self.entities), counts)
        )
        lookups = [
            (heads[:, :width], self.entities, reached),
            (heads[:, width:-MARKS], self.edge_features, ids),
            (heads[:, -MARKS:], turn.marks, marks),
        ]
        logits += self.dots(counts, lookups)

        logits -= np.repeat(np.maximum.reduceat(logits, firsts), counts)
        totals = np.add.reduceat(np.exp(logits), firsts)
        logits += np.repeat(beam.scores - np.log(totals), counts)
        return logits, (h, c)


def variants(setup: Setup, source: Source) -> Variants:
    """From the linked starts."""
    turns = TurnList(source, "linked")

    def build(threads: int, dots: EdgeDots) -> Work:
        server, our_top = Server(source, threads, dots), source.export.json("top")
        wanted = {it.name for it in server.encoder.get_inputs()}
        singles = [turns.take(it, it + 1, False) for it in range(len(turns))]
        feeds = [
            {name: it for name, it in feed(turn).items() if name in wanted}
            for turn in singles
        ]
        expected = turns.best("entities", search.CHECKED_TURNS)
        ends, scores = np.full_like(expected[0], -1), np.full_like(expected[1], -np.inf)
        for row in range(len(ends)):
            found = server.ask(singles[row], feeds[row], our_top)
            ends[row, : len(found[0])], scores[row, : len(found[0])] = found[:2]
        agree_on_ranking(setup, "the best entities", (ends, scores), expected)
        return Work(
            [partial(server.ask, *it, TOP) for it in zip(singles, feeds, strict=True)],
            1,
        )

    if setup.on_cuda:
        return search.single_turns(setup, source, TOP)
    # ONNX Runtime's threads and PyTorch's would take the cores from each other.
    return {
        "ONNX Runtime, NumPy": partial(build, min(setup.threads, 4), in_numpy),
        "ONNX Runtime, NumPy, SDDMM": partial(build, 1, by_sddmm),
    }
