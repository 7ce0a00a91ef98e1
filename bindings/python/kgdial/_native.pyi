import os
from collections.abc import Mapping, Sequence
from typing import Self, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

from .errors import Error

__all__ = [
    "VERSION",
    "Device",
    "Ikg",
    "Walker",
    "hinge_rank",
    "lstm",
    "mean_field",
    "relation_attention",
]

_Path: TypeAlias = str | os.PathLike[str]
_Source: TypeAlias = str | tuple[str]
_Floats: TypeAlias = NDArray[np.float32]
_Ids: TypeAlias = NDArray[np.uint32]

VERSION: str

@final
class Device:
    def __new__(cls, name: str, threads: int) -> Self: ...

@final
class Walker:
    def __new__(
        cls,
        path: _Path,
        device: Device,
        graph: _Source | None,
        aliases: _Source | None,
        beam: int | None,
        reading: str,
    ) -> Self: ...
    @staticmethod
    def train(job: Mapping[str, object], device: Device) -> Walker: ...
    def save(self, path: _Path) -> None: ...
    def settings(self) -> str: ...
    def warm_up(self, top: int, attention: bool) -> None: ...
    def ask(self, query: str, top: int, attention: bool) -> str: ...
    def ask_all(
        self, queries: Sequence[str], top: int, attention: bool
    ) -> list[str | Error]: ...
    def evaluate(self, dialogs: _Source, include_trained: bool) -> str: ...

@final
class Ikg:
    def __new__(
        cls, files: Mapping[str, object], choices: str, device: Device
    ) -> Self: ...
    def save(self, path: _Path) -> None: ...
    def describe(self) -> str: ...
    def track(
        self, state: str, turn: str, transition: str, allow_unknown: bool
    ) -> str: ...
    def warm_up(self, top: int) -> None: ...
    def rank_all(self, states: str, top: int) -> str: ...
    def beliefs(self, state: str, attribute: str, top: int) -> str: ...
    def heatmap(self, state: str, top: int) -> str: ...
    def evaluate(self, dialogs: _Source, scoring: str) -> str: ...
    def train(
        self, dialogs: _Source, valid: _Source | None, options: str, device: Device
    ) -> tuple[Ikg, str]: ...

def lstm(
    device: Device,
    inputs: _Floats,
    ids: _Ids,
    offsets: _Ids,
    recurrent: _Floats,
    upstream: _Floats | None,
) -> list[_Floats]: ...
def relation_attention(
    device: Device,
    offsets: _Ids,
    terms: Sequence[tuple[_Floats, _Floats, _Ids]],
    upstream: _Floats | None,
) -> list[_Floats]: ...
def hinge_rank(
    device: Device,
    queries: _Floats,
    table: _Floats,
    gold: _Ids,
    negatives: _Ids,
    upstream: _Floats | None,
) -> list[_Floats]: ...
def mean_field(
    device: Device,
    evidence: _Floats,
    edges: _Ids,
    couplings: _Floats,
    convergence: tuple[float, int],
    upstream: _Floats | None,
) -> list[_Floats]: ...
