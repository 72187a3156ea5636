"""One step of learning, and the state that a stopped run needs to go on."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.optim import SGD, AdamW, Optimizer
from torch.utils.checkpoint import checkpoint

from cfa_core.config import Method, Recipe
from cfa_core.engine.devices import pixels_at_once, precision
from cfa_core.engine.muon import Muon
from cfa_core.engine.processes import Team
from cfa_core.method import cfa_loss
from cfa_core.model import Network
from cfa_core.records import Prediction, Targets

_OPTIMIZERS: dict[str, Callable[[list[dict]], Optimizer]] = {
    "sgd": partial(SGD, momentum=0.9, fused=True),
    "adamw": partial(AdamW, betas=(0.9, 0.99), fused=True),
    "muon": Muon,
}


def learning_rate(recipe: Recipe, step: int, steps: int) -> float:
    warm = min((step + 1) / max(recipe.warmup, 1), 1)
    if recipe.drops is None:
        return recipe.rate * warm * (1 + math.cos(math.pi * step / steps)) / 2
    drops = sum(step >= round(share * steps) for share in recipe.drops)
    return recipe.rate * (1 + 2 * warm) / 3 * 0.1**drops


def _optimizers(parameters: dict[str, nn.Parameter], recipe: Recipe) -> list[Optimizer]:
    """Parameters in groups that are treated alike. Each takes a `share` of the learning rate."""
    alike: dict[tuple[str, float, float], list[Tensor]] = defaultdict(list)
    for name, parameter in parameters.items():
        kind, decay, share = str(recipe.optimizer), recipe.weight_decay, 1.0
        if name.startswith("backbone."):
            kind, share = recipe.backbone_optimizer or kind, recipe.backbone_rate
        if kind != "sgd" and parameter.ndim == 1:
            kind, decay = "adamw", 0.0  # decay would undo the class prior and the starting grid
        if kind == "muon" and "_out." in name:
            kind = "adamw"  # Muon is for inner layers
        alike[kind, decay, share].append(parameter)
    groups = defaultdict(list)
    for (kind, decay, share), members in alike.items():
        groups[kind].append({"params": members, "weight_decay": decay, "share": share})
    return [_OPTIMIZERS[kind](own) for kind, own in groups.items()]


class InParts(nn.Module):
    """Lets one device take the paper's whole batch, with the same gradient.

    The loss divides by counts over the batch, so gradients cannot be accumulated part by part.
    Instead each part's feature maps are dropped, and made again when the backward pass needs them.
    """

    def __init__(self, network: Network, pixels: int) -> None:
        super().__init__()
        self.network, self.pixels = network, pixels

    def forward(self, images: Tensor) -> Prediction:
        count = max(self.pixels // (images.shape[1] * images.shape[2]), 1)
        # A BatchNorm that learns has to see the whole batch at once.
        if count >= len(images) or self.network.backbone.training:
            return self.network(images)
        parts = [checkpoint(self.network, p, use_reentrant=False) for p in images.split(count)]
        outputs = zip(*(part.outputs for part in parts), strict=True)
        return Prediction(parts[0].locations, *map(torch.cat, outputs))


class Learner:
    def __init__(self, network: Network, method: Method, recipe: Recipe, team: Team) -> None:
        self.network, self.method, self.recipe, self.team = network.train(), method, recipe, team
        self.shared = team.share(InParts(network, pixels_at_once(team.device)))
        self.parameters = {name: p for name, p in network.named_parameters() if p.requires_grad}
        self.trained = list(self.parameters.values())
        self.optimizers = _optimizers(self.parameters, recipe)

    def step(self, images: Tensor, targets: Targets, rate: float) -> Tensor:
        """Learn from one batch. Returns this process's part of the three losses and its count of
        positives, still on the device: nothing here waits for it."""
        device = self.team.device
        with precision(device):
            prediction = self.shared(images.to(device, non_blocking=True))
        loss = cfa_loss(prediction, targets.to(device), self.method, self.team.total)
        for parameter in self.trained:
            parameter.grad = None
        (loss.total * self.team.size).backward()  # the processes' gradients are averaged
        torch.nn.utils.clip_grad_norm_(self.trained, self.recipe.clip, foreach=True)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rate * group["share"]
            optimizer.step()
        positives = (loss.adaptation.owner >= 0).sum()
        return torch.stack([loss.init, loss.refine, loss.cls, positives]).detach()

    def state(self) -> dict[str, Tensor]:
        state = {f"network/{name}": value for name, value in self.network.state_dict().items()}
        for name, parameter in self.parameters.items():
            moments = self._moments(parameter)
            state |= {f"optimizer/{name}/{kind}": value for kind, value in moments.items()}
        return {key: value.contiguous() for key, value in state.items()}

    def restore(self, state: dict[str, Tensor]) -> None:
        self.network.load_state_dict({n: state[f"network/{n}"] for n in self.network.state_dict()})
        for key, value in state.items():
            if key.startswith("optimizer/"):
                _, name, kind = key.split("/")
                parameter = self.parameters[name]
                # A fused optimizer walks memory, so each moment needs its parameter's layout.
                like = torch.empty_like(parameter if value.ndim else value, device=parameter.device)
                self._moments(parameter)[kind] = like.copy_(value)

    def _moments(self, parameter: Tensor) -> dict[str, Tensor]:
        (state,) = (
            optimizer.state[parameter]
            for optimizer in self.optimizers
            if any(parameter is p for group in optimizer.param_groups for p in group["params"])
        )
        return state
