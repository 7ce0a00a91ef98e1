"""PyTorch parameters that are read from, and written back to, the weights of a model file."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..files import Array
from ..lstm import BiLstm
from .source import Source

Part = Callable[[Tensor], Tensor]


class Linear:
    """One product for all of a layer's inputs. Those left off the end count as zeros."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self.weight, self.bias = weight, bias

    def __call__(self, *inputs: Tensor) -> Tensor:
        x = inputs[0] if len(inputs) == 1 else torch.cat(inputs, 1)
        whole = x.shape[1] == self.weight.shape[1]
        return F.linear(
            x, self.weight if whole else self.weight[:, : x.shape[1]], self.bias
        )


class Weights:
    def __init__(self, source: Source, device: str) -> None:
        self.source, self.device = source, device
        self.names: list[str] = source.model.json("weights")
        self.parameters: list[Tensor] = []
        self._layouts: list[Callable[[Part], dict[str, Tensor]]] = []

    def constant(self, values: Array) -> Tensor:
        return torch.as_tensor(np.ascontiguousarray(values), device=self.device)

    def _parameter(self, values: Array) -> Tensor:
        self.parameters.append(self.constant(values).requires_grad_())
        return self.parameters[-1]

    def matrix(self, name: str) -> Tensor:
        matrix = self._parameter(self.source.weight(name))
        self._layouts.append(lambda of: {name: of(matrix)})
        return matrix

    def linear(self, *layers: str, inputs: Sequence[int] = range(8)) -> Linear:
        """Several layers over the same inputs become one, with their outputs side by side.

        `inputs` picks some of a layer's matrices. Its bias goes with the last of them.
        """
        grid = [
            [name for it in inputs if (name := f"{layer}.{it}") in self.names]
            for layer in layers
        ]
        blocks = [[self.source.weight(name).T for name in row] for row in grid]
        heights = [row[0].shape[0] for row in blocks]
        widths = [block.shape[1] for block in blocks[0]]
        weight = self._parameter(np.block(blocks))
        self._layouts.append(
            lambda of: {
                name: block.T
                for row, band in zip(grid, of(weight).split(heights), strict=True)
                for name, block in zip(row, band.split(widths, 1), strict=True)
            }
        )
        biases = [f"{layer}.bias" for layer in layers]
        if biases[0] not in self.names or f"{layers[0]}.{inputs[-1] + 1}" in self.names:
            return Linear(weight, None)
        bias = self._parameter(np.hstack([self.source.weight(it)[0] for it in biases]))
        self._layouts.append(
            lambda of: dict(zip(biases, of(bias)[None].split(heights, 1), strict=True))
        )
        return Linear(weight, bias)

    def lstm(self, prefix: str, buckets: int) -> BiLstm:
        names = [f"{prefix}.{it}" for it in ("input.0", "input.bias", "recurrent")]
        inputs, bias, recurrent = map(self.source.weight, names)
        lstm = BiLstm(inputs, bias, recurrent, buckets, self.device)
        self.parameters += lstm.parameters
        self._layouts.append(lambda of: dict(zip(names, lstm.stored(of), strict=True)))
        return lstm

    def stored(self, of: Part) -> dict[str, Tensor]:
        """By the file's names and in its layout: the parameters, or some part such as their gradients."""
        return {
            name: tensor
            for layout in self._layouts
            for name, tensor in layout(of).items()
        }
