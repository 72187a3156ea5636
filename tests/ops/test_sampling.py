"""Sampling at a hull's points against torchvision's deformable convolution."""

import torch
from torch.testing import assert_close
from torchvision.ops import deform_conv2d

from cfa_core import ops
from cfa_core.model.network import GRID
from cfa_core.records import Locations

SIZES = ((5, 7), (3, 4), (1, 1))


def test_values_and_gradients_are_a_deformable_convolutions(device, dtype):
    locations = Locations.of((8, 16, 32), SIZES, device)
    torch.manual_seed(0)
    shapes = [(2, 48, 37), (2, 48, 9, 2), (3, 9, 37), (2, 48, 3)]
    features, offsets, weight, incoming = (torch.randn(s).to(device, dtype) for s in shapes)
    inputs = features.requires_grad_(), (2 * offsets).requires_grad_()

    found = torch.einsum("bnkc,okc->bno", ops.sample_points(*inputs, locations.cells), weight)

    from_grid = (inputs[1] - features.new_tensor(GRID)).flip(-1).flatten(2)
    levels = zip(*(locations.maps(t.permute(1, 0, 2)) for t in (features, from_grid)), strict=True)
    kernel = weight.permute(0, 2, 1).unflatten(2, (3, 3))
    maps = [
        deform_conv2d(*(t.permute(2, 3, 0, 1) for t in pair), kernel, padding=1) for pair in levels
    ]
    expected = torch.cat([level.flatten(2) for level in maps], 2).mT

    close = {"atol": 2e-4, "rtol": 1e-4} if dtype == torch.float32 else {}
    assert_close(found, expected, **close)
    assert_close(
        *(torch.autograd.grad(out, inputs, incoming) for out in (found, expected)), **close
    )


def test_wild_offsets_read_zero_and_nan_stays_nan(tensor, device):
    cells = Locations.of((8,), ((1, 1),), device).cells
    offsets = tensor([[[[0, 0], [1e30, -1e30], [torch.nan, 0]]]])
    samples = ops.sample_points(tensor([[[5.0]]]), offsets, cells).flatten()
    assert samples[:2].tolist() == [5, 0] and samples[2].isnan()
