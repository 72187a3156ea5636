"""The feature pyramid, the two-stage point head (Fig. 2), and the network that joins them."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cfa_core import ops
from cfa_core.config import Architecture, Method
from cfa_core.model.backbone import Backbone
from cfa_core.records import SIZE_STEP, Locations, Prediction

POINTS = 9
GRID = [(x, y) for y in (-1.0, 0.0, 1.0) for x in (-1.0, 0.0, 1.0)]
# The share of the second stage's gradient that reaches the first stage's points.
SAMPLING_GRADIENT = 0.3
PRIOR = 0.01  # every class starts at this probability


def _conv(before: int, architecture: Architecture, size: int, stride: int = 1) -> nn.Sequential:
    groups, width = architecture.norm_groups, architecture.channels
    conv = nn.Conv2d(before, width, size, stride, size // 2, bias=not groups)
    return nn.Sequential(conv, nn.GroupNorm(groups, width)) if groups else nn.Sequential(conv)


class Pyramid(nn.Module):
    """Mixes the backbone's maps from the top down, and strides on for any coarser levels."""

    def __init__(self, widths: dict[int, int], architecture: Architecture) -> None:
        super().__init__()
        self.inputs = [stride for stride in widths if stride >= architecture.strides[0]]
        channels, extra = architecture.channels, len(architecture.strides) - len(self.inputs)
        self.lateral = nn.ModuleList(_conv(widths[s], architecture, 1) for s in self.inputs)
        self.smooth = nn.ModuleList(_conv(channels, architecture, 3) for _ in self.inputs)
        self.extra = nn.ModuleList(
            _conv(channels if n else widths[self.inputs[-1]], architecture, 3, 2)
            for n in range(extra)
        )
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.xavier_uniform_(layer.weight)

    def forward(self, maps: dict[int, Tensor]) -> list[Tensor]:
        sums = [conv(maps[stride]) for conv, stride in zip(self.lateral, self.inputs, strict=True)]
        for n in reversed(range(len(sums) - 1)):
            sums[n] = sums[n] + F.interpolate(sums[n + 1], size=sums[n].shape[-2:])
        levels = [conv(mixed) for conv, mixed in zip(self.smooth, sums, strict=True)]
        top = maps[self.inputs[-1]]
        for conv in self.extra:
            top = conv(top)
            levels.append(top)
        return levels


class Head(nn.Module):
    """Stage 1 moves nine points from each location. Stage 2 reads the features at those points,
    to classify the hull and to move the points once more. All levels share these weights."""

    def __init__(self, classes: int, architecture: Architecture, method: Method) -> None:
        super().__init__()
        channels = architecture.channels
        self.strides = tuple(stride * architecture.shrink for stride in architecture.strides)

        def tower() -> nn.Module:
            blocks = (_conv(channels, architecture, 3) for _ in range(architecture.tower_depth))
            return nn.Sequential(*(block.append(nn.ReLU(inplace=True)) for block in blocks))

        self.class_tower, self.point_tower = tower(), tower()
        self.generate_conv = nn.Conv2d(channels, channels, 3, padding=1)
        self.generate_out = nn.Linear(channels, 2 * POINTS)
        # A deformable convolution is a linear layer on the features at the nine points.
        self.class_deform = nn.Linear(POINTS * channels, channels, bias=False)
        self.class_out = nn.Linear(channels, classes)
        self.refine_deform = nn.Linear(POINTS * channels, channels, bias=False)
        self.refine_out = nn.Linear(channels, 2 * POINTS)
        self.angle_out = nn.Linear(channels, 1) if method.representation == "box" else None
        self._initialize(method)

    @torch.no_grad()
    def _initialize(self, method: Method) -> None:
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                layer.weight.normal_(std=0.01)
                if layer.bias is not None:
                    layer.bias.zero_()
        self.class_out.bias.fill_(math.log(PRIOR / (1 - PRIOR)))
        if method.dcn_init == "uniform":
            for layer in (self.class_deform, self.refine_deform):
                nn.init.kaiming_uniform_(layer.weight)
        if method.point_init == "grid":
            self.generate_out.bias.copy_(torch.tensor(GRID).flatten())

    def forward(self, levels: list[Tensor]) -> Prediction:
        sizes = tuple((level.shape[2], level.shape[3]) for level in levels)
        locations = Locations.of(self.strides, sizes, levels[0].device)
        class_features = _flatten([self.class_tower(level) for level in levels])
        point_maps = [self.point_tower(level) for level in levels]
        generating = _flatten([self.generate_conv(level) for level in point_maps])
        offsets1 = _output(self.generate_out, generating).unflatten(-1, (POINTS, 2))

        reading = torch.lerp(offsets1.detach(), offsets1, SAMPLING_GRADIENT)

        def deform(layer: nn.Module, features: Tensor) -> Tensor:
            return layer(ops.sample_points(features, reading, locations.cells).flatten(2))

        logits = _output(self.class_out, deform(self.class_deform, class_features))
        refining = deform(self.refine_deform, _flatten(point_maps))
        offsets2 = offsets1.detach() + _output(self.refine_out, refining).view_as(offsets1)
        angle = None if self.angle_out is None else _output(self.angle_out, refining)[..., 0]
        return Prediction(locations, logits, offsets1, offsets2, angle)


def _flatten(maps: list[Tensor]) -> Tensor:
    """Each level's [B, channels, H, W] -> [B, N, channels]."""
    return torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in maps], 1)


def _output(layer: nn.Linear, features: Tensor) -> Tensor:
    """A last layer, never in half precision: bfloat16 would round a point by whole pixels."""
    if features.dtype == layer.weight.dtype:
        return layer(features.relu())
    with torch.autocast(features.device.type, enabled=False):
        return layer(features.relu().float())


class Network(nn.Module):
    """Images [B, H, W, 3], RGB from 0 to 255 -> a hull and class scores at every location."""

    mean: Tensor
    std: Tensor

    def __init__(self, classes: int, architecture: Architecture, method: Method) -> None:
        super().__init__()
        self.shrink = architecture.shrink
        self.backbone = Backbone(architecture)
        self.pyramid = Pyramid(self.backbone.widths, architecture)
        self.head = Head(classes, architecture, method)
        self.register_buffer("mean", torch.tensor([123.675, 116.28, 103.53]), persistent=False)
        self.register_buffer("std", torch.tensor([58.395, 57.12, 57.375]), persistent=False)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def normalize(self, images: Tensor) -> Tensor:
        """-> [B, 3, H, W] as the backbone takes it, with zeros added right and below."""
        if self.shrink > 1:
            planes = images.permute(0, 3, 1, 2).float()
            images = F.avg_pool2d(planes, self.shrink, ceil_mode=True).permute(0, 2, 3, 1)
        _, height, width, _ = images.shape
        pixels = (images - self.mean) / self.std
        if width % SIZE_STEP or height % SIZE_STEP:
            pixels = F.pad(pixels, (0, 0, 0, -width % SIZE_STEP, 0, -height % SIZE_STEP))
        return pixels.permute(0, 3, 1, 2)

    def forward(self, images: Tensor) -> Prediction:
        return self.head(self.pyramid(self.backbone(self.normalize(images))))
