"""What both sides of a comparison share."""

from dataclasses import dataclass
from pathlib import Path

PRECISIONS = ["f32", "tf32", "f16", "bf16"]


@dataclass(frozen=True)
class Setup:
    # A folder from `kgdial bench data`.
    data: Path
    device: str
    threads: int
    precision: str = "f32"
    # Also try `torch.compile` on the Walker's training, where it takes minutes.
    compile: bool = False
    # Also try an untuned variant: packed LSTMs and gathered rows.
    plain: bool = False
    # Give the twins our saving of encoding a sentence once for a whole batch.
    share_sentences: bool = False

    @property
    def on_cuda(self) -> bool:
        return self.device.startswith("cuda")

    @property
    def exports(self) -> Path:
        return self.data / "twins"

    def export(self, name: str) -> Path:
        return self.exports / f"{name}.safetensors"
