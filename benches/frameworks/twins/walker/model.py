"""A whole Walker in PyTorch."""

from dataclasses import dataclass

from ..lstm import layout_name
from ..ragged import DOTS
from .decoders import GuidedDecoder, PaperDecoder
from .encoder import Encoder
from .frontier import Graph
from .source import Source
from .weights import Weights


@dataclass(frozen=True)
class Style:
    """The choices that tell one variant from another."""

    buckets: int
    dots: str | None = None
    compiled: bool = False

    def __str__(self) -> str:
        parts = [
            layout_name(self.buckets),
            self.dots,
            self.compiled and "torch.compile",
        ]
        return ", ".join(it for it in parts if isinstance(it, str))


class Model:
    def __init__(self, source: Source, style: Style, device: str) -> None:
        self.source, self.style, self.device = source, style, device
        self.weights = weights = Weights(source, device)
        self.entities = weights.constant(source.entities())
        self.graph = Graph(weights)
        self.encoder = Encoder(weights, self.entities, style.buckets)
        self.dots = DOTS[style.dots or "gather"]
        self.decoder = (
            PaperDecoder(weights)
            if source.is_paper
            else GuidedDecoder(weights, self.entities, self.dots)
        )
