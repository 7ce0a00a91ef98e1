"""The DialKG Walker: walks a graph to the entity worth saying next."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, Self, TypeAlias, Unpack, cast, overload

from . import _native
from ._common import (
    Dialogs,
    FilePath,
    decode_report,
    encode,
    from_bytes,
    open_device,
    optional_source,
    source,
    to_bytes,
)
from .errors import Error, InvalidError
from .walker_types import Epoch, Evaluation, Query, Reply, Shape, TrainOptions

Triples: TypeAlias = FilePath | Iterable[Sequence[str]]
Aliases: TypeAlias = FilePath | Mapping[str, str]


def _encode_read_options(
    triple_columns: Sequence[str | int] | None, skip_bad_lines: bool, sheet: str | None
) -> str:
    return encode(
        {
            "triple_columns": triple_columns,
            "skip_bad_lines": skip_bad_lines,
            "sheet": sheet,
        }
    )


class Walker:
    """A trained model with its graph, from `Walker.open` or `Walker.train`.

    It never changes. A pickle holds the whole model, and the device and threads as they were asked
    for, so "auto" chooses afresh on another machine.
    """

    def __init__(
        self, native: _native.Walker, device: str, threads: int | None
    ) -> None:
        self._native = native
        self._placement = {"device": device, "threads": threads}

    @classmethod
    def open(
        cls,
        path: FilePath,
        *,
        graph: Triples | None = None,
        aliases: Aliases | None = None,
        beam: int | None = None,
        triple_columns: Sequence[str | int] | None = None,
        skip_bad_lines: bool = False,
        sheet: str | None = None,
        device: str = "auto",
        threads: int | None = None,
    ) -> Self:
        """Reads a model.

        Args:
            graph: Walk this updated graph in place of the model's own.
            aliases: More names to link: a file, or a mapping from alias to entity.
            beam: How many prefixes a search extends at each hop.
            triple_columns: The headings, or positions from 1, of the subject, relation and object.
            skip_bad_lines: Skip and count the invalid lines of the graph's file.
            sheet: The sheet to read, if the graph's file is an xlsx workbook.
            device: "auto", "cpu", "cuda", "cuda:N", "wgpu" or "wgpu:N".
            threads: The CPU threads that one call may use. The default is one for each core.
        """
        changes = optional_source(graph), optional_source(aliases), beam
        reading = _encode_read_options(triple_columns, skip_bad_lines, sheet)
        return cls(
            _native.Walker(path, open_device(device, threads), *changes, reading),
            device,
            threads,
        )

    @classmethod
    def train(
        cls,
        graph: Triples | None = None,
        dialogs: Dialogs | None = None,
        *,
        valid: Dialogs | None = None,
        split: bool = False,
        base: "Walker | None" = None,
        aliases: Aliases | None = None,
        embeddings: FilePath | None = None,
        word_vectors: FilePath | None = None,
        triple_columns: Sequence[str | int] | None = None,
        skip_bad_lines: bool = False,
        sheet: str | None = None,
        checkpoint: FilePath | None = None,
        on_epoch: Callable[[Epoch], object] | None = None,
        seed: int = 0,
        device: str = "auto",
        threads: int | None = None,
        **options: Unpack[TrainOptions],
    ) -> Self:
        """Trains as `kgdial walker train` does. Ctrl-C stops it.

        Args:
            graph: A file, or triples of subject, relation and object.
            dialogs: A file, or dictionaries in the form of its JSON Lines. With none, the model
                learns to answer direct questions from the graph alone.
            valid: Dialogs that pick the best epoch.
            split: Split `dialogs` 70/15/15. `evaluate` on the same ones then scores the test part.
            base: A model to fine-tune. It brings its own shape, and its graph if none is given.
            embeddings: A model from `kgdial embed train`, in place of training TransE.
            word_vectors: A GloVe, word2vec or fastText text file.
            triple_columns, skip_bad_lines, sheet: How to read the graph's file, as in `open`.
            checkpoint: A file from which the same call resumes. Delete it once the model is saved.
            on_epoch: Called after each epoch. An exception from it stops training.
        """
        shape = {
            key: it for key, it in options.items() if key in Shape.__optional_keys__
        }
        learning = {key: it for key, it in options.items() if key not in shape}
        if base and (shape or embeddings or word_vectors):
            raise InvalidError("a base model brings its own shape and vectors")
        if split and (dialogs is None or valid is not None):
            raise InvalidError("split needs dialogs, and makes its own valid part")
        job = {
            "graph": optional_source(graph),
            "reading": _encode_read_options(triple_columns, skip_bad_lines, sheet),
            "dialogs": optional_source(dialogs),
            "valid": optional_source(valid),
            "aliases": optional_source(aliases),
            "base": base._native if base else None,
            "embeddings": embeddings,
            "word_vectors": word_vectors,
            "checkpoint": checkpoint,
            "shape": encode(shape),
            "learning": encode(learning),
            "split": split,
            "seed": seed,
            "on_epoch": lambda *news: on_epoch(Epoch(*news)) if on_epoch else None,
        }
        return cls(
            _native.Walker.train(job, open_device(device, threads)), device, threads
        )

    def warm_up(self, *, top: int = 5, attention: bool = False) -> None:
        """Makes the first turn with these options as quick as the rest, for one caller at a time."""
        self._native.warm_up(top, attention)

    def ask(
        self,
        text: str,
        *,
        history: Sequence[str] = (),
        entities: Sequence[str] = (),
        top: int = 5,
        attention: bool = False,
    ) -> Reply:
        """Ranks the entities worth saying next.

        Args:
            text: The last utterance.
            history: The utterances before it, oldest first.
            entities: Walk from these, in place of those that the utterances name.
            top: How many answers, up to 1,000.
            attention: Give each answer what the model looked at.
        """
        query = encode({"text": text, "history": history, "entities": entities})
        return Reply._from_json(json.loads(self._native.ask(query, top, attention)))

    @overload
    def ask_all(
        self,
        queries: Iterable[str | Query],
        *,
        top: int = ...,
        attention: bool = ...,
        return_exceptions: Literal[False] = ...,
    ) -> list[Reply]: ...

    @overload
    def ask_all(
        self,
        queries: Iterable[str | Query],
        *,
        top: int = ...,
        attention: bool = ...,
        return_exceptions: bool,
    ) -> list[Reply | Error]: ...

    def ask_all(
        self,
        queries: Iterable[str | Query],
        *,
        top: int = 5,
        attention: bool = False,
        return_exceptions: bool = False,
    ) -> list[Any]:
        """Answers many queries in batches.

        The first bad one raises its error. With `return_exceptions`, each bad one has its error in
        place of a reply, and spoils no other.
        """
        if isinstance(queries, str | Mapping):
            raise TypeError("ask_all takes many queries; use ask for one")
        encoded = [
            encode({"text": it} if isinstance(it, str) else it) for it in queries
        ]
        replies = self._native.ask_all(encoded, top, attention)
        for index, reply in enumerate(replies):
            if isinstance(reply, Error) and not return_exceptions:
                reply.add_note(f"in queries[{index}]")
                raise reply
        return [
            Reply._from_json(json.loads(it)) if isinstance(it, str) else it
            for it in replies
        ]

    def evaluate(
        self, dialogs: Dialogs, *, include_trained: bool = False
    ) -> Evaluation:
        """Measures recall. Training dialogs are left out, unless `include_trained` is set.

        A model without a split that is given only its training dialogs scores them, and warns.
        """
        report = self._native.evaluate(source(dialogs), include_trained)
        return cast(Evaluation, decode_report(report))

    def save(self, path: FilePath) -> None:
        """Writes a model file. An earlier file stays whole until the new one is."""
        self._native.save(path)

    @property
    def settings(self) -> dict[str, Any]:
        """The model's preset and sizes."""
        return dict(json.loads(self._native.settings()))

    def __reduce__(self) -> tuple[Any, ...]:
        return from_bytes, (type(self).open, to_bytes(self.save), self._placement)

    def __repr__(self) -> str:
        return f"<Walker {self.settings['preset']} on {self._placement['device']}>"
