"""Backbones: torchvision's ResNets, and a tiny one for generated scenes."""

from pathlib import Path
from typing import Self

from torch import Tensor, nn

from cfa_core.config import Architecture
from cfa_core.errors import UserError
from cfa_core.model.weights import read_weights

STAGE_STRIDES = (4, 8, 16, 32)


class Backbone(nn.Module):
    """A stem and up to four stages, named as in a ResNet. Returns each stage's map by stride."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        tiny = architecture.backbone == "tiny"
        stem, stages, widths = _tiny() if tiny else _resnet(architecture.backbone)
        depth = STAGE_STRIDES.index(architecture.deepest) + 1
        self.stem, self.stages = stem, nn.ModuleList(stages[:depth])
        self.widths = dict(zip(STAGE_STRIDES[:depth], widths, strict=False))
        self.frozen = [self.stem, self.stages[0]] if architecture.freeze != "nothing" else []
        for part in self.frozen:
            part.requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode and self.architecture.freeze != "early+norms")
        for part in self.frozen:
            part.eval()
        return self

    def forward(self, images: Tensor) -> dict[int, Tensor]:
        features, maps = self.stem(images), {}
        for stride, stage in zip(self.widths, self.stages, strict=True):
            features = maps[stride] = stage(features)
        return maps

    def load_pretrained(self) -> None:
        """Load the weights that the architecture names, from a file or from the model hub."""
        name = self.architecture.weights
        if name is None:
            return
        if name == "imagenet":
            name = f"timm/{self.architecture.backbone}.tv_in1k"
        path = Path(name) if Path(name).is_file() else _download(name)
        weights = {own_name(key): value for key, value in read_weights(path).items()}
        for key, value in self.state_dict().items():
            if value.ndim and (key not in weights or weights[key].shape != value.shape):
                raise UserError(f"{name} does not hold a {self.architecture.backbone}: see {key}")
        self.load_state_dict(weights, strict=False)


def own_name(key: str) -> str:
    """The name here of an entry of torchvision's ResNet."""
    first, _, rest = key.partition(".")
    names = {"conv1": "stem.0", "bn1": "stem.1"} | {
        f"layer{n + 1}": f"stages.{n}" for n in range(4)
    }
    return f"{names.get(first, first)}.{rest}"


def _download(name: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(name, "model.safetensors")
        return Path(
            cached if isinstance(cached, str) else hf_hub_download(name, "model.safetensors")
        )
    except Exception as error:  # the hub's client has no common base for its errors
        raise UserError(
            f"{name} is not a file, and the model hub did not give it ({type(error).__name__}). "
            "Pass a file of torchvision's ResNet weights with --weights."
        ) from error


def _resnet(name: str) -> tuple[nn.Module, list[nn.Module], list[int]]:
    from torchvision import models  # takes seconds, which the tiny backbone need not pay

    net = getattr(models, name)()
    stem = nn.Sequential(net.conv1, net.bn1, net.relu, net.maxpool)
    widths = [net.fc.in_features // share for share in (8, 4, 2, 1)]
    return stem, [net.layer1, net.layer2, net.layer3, net.layer4], widths


def _tiny() -> tuple[nn.Module, list[nn.Module], list[int]]:
    def stage(before: int, width: int, depth: int) -> nn.Module:
        layers: list[nn.Module] = []
        for n in range(depth):
            conv = nn.Conv2d(width if n else before, width, 3, 1 if n else 2, 1, bias=False)
            layers += [conv, nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
        return nn.Sequential(*layers)

    stages = [stage(16, 32, 1), stage(32, 48, 2), stage(48, 64, 1), stage(64, 96, 1)]
    return stage(3, 16, 1), stages, [32, 48, 64, 96]
