"""What the modules share: devices, and values on their way to the native module and back."""

import dataclasses
import functools
import json
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from . import _native

T = TypeVar("T")
FilePath: TypeAlias = str | os.PathLike[str]
Dialogs: TypeAlias = FilePath | Iterable[Mapping[str, Any]]
# A path, or JSON in a tuple.
Source: TypeAlias = str | tuple[str]


@functools.cache
def open_device(name: str, threads: int | None) -> _native.Device:
    """Opened once, since a GPU is checked each time and the CPU starts its threads."""
    return _native.Device(name, threads or 0)


# A forked child cannot use its parent's GPUs, and has none of the CPU's threads.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=open_device.cache_clear)


def _plain(value: Any) -> object:
    if dataclasses.is_dataclass(value):
        return vars(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars
        return value.tolist()
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return list(value)
    raise TypeError(f"kgdial cannot use a value of type {type(value).__name__}")


encode = json.JSONEncoder(default=_plain).encode


def source(data: FilePath | Iterable[object]) -> Source:
    """A path, or the data as JSON with an item on each line, so that errors give its number."""
    if isinstance(data, str | os.PathLike):
        return os.fspath(data)
    if isinstance(data, Mapping):
        return (encode(data),)
    return ("[" + ",\n".join(map(encode, data)) + "]",)


def optional_source(data: FilePath | Iterable[object] | None) -> Source | None:
    return None if data is None else source(data)


def decode_report(text: str) -> Any:
    """JSON has only text for keys, where a report has figures by K."""
    return json.loads(
        text,
        object_pairs_hook=lambda pairs: {
            int(k) if k.isdigit() else k: v for k, v in pairs
        },
    )


def to_bytes(save: Callable[[Path], None]) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        save(path)
        return path.read_bytes()


def from_bytes(
    load: Callable[..., T], content: bytes, options: Mapping[str, object]
) -> T:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pickled-model")
        path.write_bytes(content)
        return load(path, **options)
