"""kgdial's safetensors files: models, and what `kgdial bench export` writes."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from safetensors import safe_open
from safetensors.numpy import save_file

Array = Any

CHECKSUM = "kgdial.checksum"
DTYPES = {"float32": "F32", "uint32": "U32", "uint8": "U8"}


class File:
    def __init__(self, path: Path) -> None:
        self.file = safe_open(path, "numpy")

    def __getitem__(self, name: str) -> Array:
        return self.file.get_tensor(name)

    def ids(self, name: str) -> Array:
        """As `int64`, with -1 for kgdial's NONE."""
        return self[name].view(np.int32).astype(np.int64)

    def rows(self, name: str, start: int, end: int) -> Array:
        return self.file.get_slice(name)[start:end]

    def json(self, name: str) -> Any:
        return json.loads(self.file.metadata()[name])

    def group(self, prefix: str) -> dict[str, Array]:
        """The tensors whose names start so, by the rest of their names."""
        names = self.file.keys()
        return {
            name.removeprefix(prefix): self[name]
            for name in names
            if name.startswith(prefix)
        }

    def save_with(self, changed: dict[str, Array], path: Path) -> None:
        """Writes a copy that kgdial opens, with these tensors replaced."""
        tensors = self.group("")
        tensors.update({name: np.ascontiguousarray(it) for name, it in changed.items()})
        entries = dict(self.file.metadata())
        del entries[CHECKSUM]
        checksum = xxhash.xxh3_64()
        for key, value in sorted(entries.items()):
            checksum.update(f"{key}\0{value}\0".encode())
        for name, tensor in sorted(tensors.items()):
            kind = f"{DTYPES[tensor.dtype.name]}{list(tensor.shape)}"
            checksum.update(f"{name}\0{kind}\0".encode())
            checksum.update(tensor.tobytes())
        save_file(tensors, path, {**entries, CHECKSUM: checksum.hexdigest()})
