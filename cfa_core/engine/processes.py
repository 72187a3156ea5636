"""Several processes under `torchrun` that share each batch. Alone, all of this does nothing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn

T = TypeVar("T")


@dataclass(frozen=True)
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Only one process writes."""
        return self.rank == 0

    def total(self, value: Tensor) -> Tensor:
        return _Total.apply(value) if self.size > 1 else value

    def gather(self, value: T) -> list[T]:
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def share(self, network: nn.Module) -> nn.Module:
        """The network, such that its gradient is the one of a single process on the whole batch."""
        if self.size == 1:
            return network
        for layer in network.modules():
            if type(layer) is nn.BatchNorm2d:
                layer.__class__ = _JointBatchNorm
        return nn.parallel.DistributedDataParallel(network, broadcast_buffers=False)


@contextmanager
def join_team(device: torch.device) -> Iterator[Team]:
    if "TORCHELASTIC_RUN_ID" not in os.environ or os.environ["WORLD_SIZE"] == "1":
        yield Team(device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    yield Team(device, dist.get_rank(), dist.get_world_size())
    dist.destroy_process_group()  # not after an error, when it would wait for the others


class _Total(torch.autograd.Function):
    """The sum over all processes. Each uses the sum, so its gradient is a sum too."""

    @staticmethod
    def forward(ctx: Any, value: Tensor) -> Tensor:
        total = value.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, incoming: Tensor) -> Tensor:
        return _Total.apply(incoming)


class _JointBatchNorm(nn.BatchNorm2d):
    """Takes its statistics over all processes. torch's SyncBatchNorm does not run on a CPU."""

    running_mean: Tensor
    running_var: Tensor
    momentum: float

    def forward(self, features: Tensor) -> Tensor:
        if not self.training:
            return super().forward(features)
        values, axes = features.float(), (0, 2, 3)
        own_count = values.new_full((self.num_features,), values[:, 0].numel())
        total, count = _Total.apply(torch.stack([values.sum(axes), own_count]))
        centred = values - (total / count)[:, None, None]
        variance = _Total.apply(centred.square().sum(axes)) / count
        with torch.no_grad():
            self.running_mean.lerp_(total / count, self.momentum)
            self.running_var.lerp_(variance * count / (count - 1), self.momentum)
        scale = self.weight * (variance + self.eps).rsqrt()
        return (centred * scale[:, None, None] + self.bias[:, None, None]).to(features.dtype)
