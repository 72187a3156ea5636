"""Features at a hull's points: what a deformable convolution gathers before its product."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from cfa_core.ops.launch import launch


def sample_points(features: Tensor, offsets: Tensor, cells: Tensor) -> Tensor:
    """Read each location's own pyramid level at its K points, bilinearly, with zeros outside.

    features [B, N, C] over all levels' cells; offsets [B, N, K, 2] as (x, y) in cells; cells [N, 5]
    as `cfa_core.model.Locations` makes them -> [B, N, K, C], differentiable in the first two.
    """
    b, n, _ = features.shape
    if offsets.shape[:2] != (b, n) or offsets.shape[3:] != (2,) or cells.shape != (n, 5):
        got = [list(tensor.shape) for tensor in (features, offsets, cells)]
        raise ValueError(f"expected [B, N, C], [B, N, K, 2] and [N, 5], got {got}")
    dtype = torch.promote_types(features.dtype, torch.float32)
    inputs = (features.to(dtype), offsets.to(dtype), cells.long())
    return _SamplePoints.apply(*(tensor.contiguous() for tensor in inputs))


class _SamplePoints(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, offsets: Tensor, cells: Tensor) -> Tensor:
        (b, n, c), k = features.shape, offsets.shape[2]
        samples = features.new_empty((b, n, k, c))
        launch("sample", b * n, features, cells, offsets, n, k, c, samples)
        ctx.save_for_backward(features, offsets, cells)
        return samples

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, incoming: Tensor) -> tuple[Tensor, Tensor, None]:
        features, offsets, cells = ctx.saved_tensors
        b, n, k, c = incoming.shape
        by_features, by_offsets = torch.zeros_like(features), torch.zeros_like(offsets)
        inputs = (features, cells, offsets, n, k, c, incoming.contiguous())
        # Rows add into their neighbours, so on the CPU one thread takes a whole image.
        launch("unsample", b * n, *inputs, by_features, by_offsets, grain=n)
        return by_features, by_offsets, None
