"""Fused optimisers for dense weights, and updates of just the rows that a batch reads."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

EPSILON = 1e-8
BETAS = (0.9, 0.999)


@dataclass(frozen=True)
class Rule:
    adamw: bool
    rate: float
    weight_decay: float = 0.0

    def dense(self, parameters: Iterable[Tensor], on_cuda: bool) -> Any:
        if self.adamw:
            return torch.optim.AdamW(
                parameters,
                self.rate,
                BETAS,
                EPSILON,
                self.weight_decay,
                fused=True,
                capturable=on_cuda,
            )
        # Only the multi-tensor form of Adagrad can be part of a CUDA graph.
        method = {"foreach": True} if on_cuda else {"fused": True}
        return torch.optim.Adagrad(parameters, self.rate, eps=EPSILON, **method)


class RowOptimizer:
    """With the distinct ids found ahead, this spares `sparse=True` its sort at every step."""

    def __init__(self, table: Tensor, rule: Rule) -> None:
        self.table, self.rule = table, rule
        self.squares = torch.zeros_like(table)
        self.momentum = torch.zeros_like(table) if rule.adamw else None
        self.betas = table.new_tensor(BETAS)
        self.powers = torch.ones_like(self.betas)

    def read(self, ids: Tensor) -> Tensor:
        return self.table.index_select(0, ids).requires_grad_()

    @torch.no_grad()
    def step(self, ids: Tensor, rows: Tensor) -> None:
        """`rows` came from `read`, and have their gradient."""
        change, squares = rows.grad, self.squares.index_select(0, ids)
        if self.momentum is None:
            self.squares.index_copy_(0, ids, squares.addcmul_(change, change))
        else:
            squares.mul_(BETAS[1]).addcmul_(change, change, value=1 - BETAS[1])
            change = self.momentum.index_select(0, ids).lerp_(change, 1 - BETAS[0])
            self.squares.index_copy_(0, ids, squares)
            self.momentum.index_copy_(0, ids, change)
            biases = 1 - self.powers.mul_(self.betas)
            change.div_(biases[0])
            squares.div_(biases[1])
            rows.mul_(1 - self.rule.rate * self.rule.weight_decay)
        rows.addcdiv_(change, squares.sqrt_().add_(EPSILON), value=-self.rule.rate)
        self.table.index_copy_(0, ids, rows)

    def gradient(self, ids: Tensor, rows: Tensor) -> Tensor:
        """For the whole table."""
        return torch.zeros_like(self.table).index_copy_(0, ids, rows.grad)
