"""Muon (Jordan et al., 2024): momentum with every direction of a layer's update made equally large.

torch's own takes matrices only and works in bfloat16, which most CPUs have to emulate.
"""

from collections import defaultdict

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

MOMENTUM = 0.9
UPDATE_SIZE = 0.2  # root mean square, about Adam's, so that both take the same rate
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
ITERATIONS = 5


class Muon(torch.optim.Optimizer):
    def __init__(self, parameters: ParamsT, lr: float = 1e-3, weight_decay: float = 0.0) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            self._step(group)

    def _step(self, group: dict) -> None:
        alike = defaultdict(list)
        for weight in group["params"]:
            alike[len(weight)].append(weight)
        for weights in alike.values():
            updates = [_rows(self._look_ahead(weight)) for weight in weights]
            whitening = _inverse_root(torch.stack([update @ update.T for update in updates]))
            for weight, update, whiten in zip(weights, updates, whitening, strict=True):
                size = group["lr"] * UPDATE_SIZE * max(update.shape) ** 0.5
                decay = 1 - group["lr"] * group["weight_decay"]
                _rows(weight).addmm_(whiten, update, beta=decay, alpha=-size)

    def _look_ahead(self, weight: Tensor) -> Tensor:
        state, gradient = self.state[weight], weight.grad
        assert gradient is not None
        if not state:
            state["momentum"] = torch.zeros_like(weight)
        return gradient.lerp(state["momentum"].lerp_(gradient, 1 - MOMENTUM), MOMENTUM)


def _rows(weight: Tensor) -> Tensor:
    """A linear or channels-last convolution weight as a matrix over the same memory."""
    return weight.permute(0, 2, 3, 1).view(len(weight), -1) if weight.ndim == 4 else weight


def _inverse_root(gram: Tensor) -> Tensor:
    """Roughly gram^(-1/2) of each [n, n], which is what Newton-Schulz multiplies the update by."""
    a, b, c = NEWTON_SCHULZ
    size = torch.linalg.matrix_norm(gram, keepdim=True).clamp(min=1e-30)
    identity = torch.eye(gram.shape[-1], device=gram.device)
    gram, root = gram / size, identity * size.rsqrt()
    for iteration in range(ITERATIONS):
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c).add_(identity, alpha=a)
        root = factor @ root
        if iteration < ITERATIONS - 1:
            gram = factor @ gram @ factor
    return root
