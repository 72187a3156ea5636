"""Runs a kernel on the device that its tensors are on."""

import torch
from torch import Tensor

from cfa_core.geometry import GRAIN, check_shape, kernels
from cfa_core.ops import cuda

Argument = Tensor | int | float | None
_CPU_KERNELS = {torch.float32: kernels.float32, torch.float64: kernels.float64}


def shapes(**named: Tensor) -> list[Tensor]:
    """Check that each tensor is [N, K, 2], and bring all to one contiguous floating type."""
    for name, points in named.items():
        check_shape(name, tuple(points.shape))
    wide = any(points.dtype == torch.float64 for points in named.values())
    return [p.to(torch.float64 if wide else torch.float32).contiguous() for p in named.values()]


def on_cpu(tensor: Tensor) -> bool:
    return tensor.device.type == "cpu"


def launch(name: str, rows: int, *arguments: Argument, points: int = 0, grain: int = GRAIN) -> None:
    """Run task `name` of kernels/ once for each row. The first tensor decides type and device.

    `points` is the most points in any shape, and `grain` the rows that a CPU thread takes at once.
    """
    tensors = [argument for argument in arguments if isinstance(argument, Tensor)]
    first = tensors[0]
    if any(tensor.device != first.device for tensor in tensors):
        raise ValueError(
            f"tensors are on several devices: {sorted({str(t.device) for t in tensors})}"
        )
    if rows == 0 or first.is_meta:
        return
    if on_cpu(first):
        arrays = [a.detach().numpy() if isinstance(a, Tensor) else a for a in arguments]
        getattr(_CPU_KERNELS[first.dtype], name)(rows, grain, torch.get_num_threads(), *arrays)
    else:
        cuda.launch(name, rows, arguments, first, points)
