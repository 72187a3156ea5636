"""Reads the CFA checkpoints that mmrotate writes, and the weights that it publishes."""

import re
from pathlib import Path

from torch import Tensor

from cfa_core.config import Architecture
from cfa_core.errors import UserError
from cfa_core.model.backbone import own_name
from cfa_core.model.weights import read_checkpoint

_NAMES = {
    "neck.lateral_convs": "pyramid.lateral",
    "neck.fpn_convs.3": "pyramid.extra.0",
    "neck.fpn_convs.4": "pyramid.extra.1",
    "neck.fpn_convs": "pyramid.smooth",
    "bbox_head.cls_convs": "head.class_tower",
    "bbox_head.reg_convs": "head.point_tower",
    "bbox_head.reppoints_pts_init_conv": "head.generate_conv",
    "bbox_head.reppoints_pts_init_out": "head.generate_out",
    "bbox_head.reppoints_cls_conv": "head.class_deform",
    "bbox_head.reppoints_cls_out": "head.class_out",
    "bbox_head.reppoints_pts_refine_conv": "head.refine_deform",
    "bbox_head.reppoints_pts_refine_out": "head.refine_out",
    ".conv.": ".0.",
    ".gn.": ".1.",
}
_BLOCKS_IN_STAGE_3 = {2: "resnet18", 6: "resnet50", 23: "resnet101", 36: "resnet152"}


def convert(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """mmrotate's names and layouts -> ours."""
    converted = {}
    for key, value in state.items():
        key = key.removeprefix("module.")
        if key.startswith("backbone."):
            key = "backbone." + own_name(key.removeprefix("backbone."))
        for theirs, ours in _NAMES.items():
            key = key.replace(theirs, ours)
        if value.ndim == 4 and re.search(r"_(out|deform)\.", key):
            value = value.permute(0, 2, 3, 1).flatten(1)  # a convolution as a linear layer
        if re.search(r"(generate|refine)_out\.", key):
            value = value.unflatten(0, (-1, 2)).flip(1).flatten(0, 1)  # (y, x) -> (x, y)
        converted[key] = value
    return converted


def read_mmrotate(path: Path) -> tuple[dict[str, Tensor], Architecture, tuple[str, ...] | None]:
    """A checkpoint's weights under our names, its architecture, and its classes if it has them."""
    checkpoint = read_checkpoint(path)
    state = checkpoint.get("state_dict", checkpoint)
    weights = convert({key: value for key, value in state.items() if isinstance(value, Tensor)})
    blocks = {key.split(".")[3] for key in weights if key.startswith("backbone.stages.2.")}
    if "head.class_out.bias" not in weights or len(blocks) not in _BLOCKS_IN_STAGE_3:
        raise UserError(f"{path} is not a checkpoint of mmrotate's CFA with a ResNet")
    architecture = Architecture(_BLOCKS_IN_STAGE_3[len(blocks)], weights=None)  # type: ignore[arg-type]
    meta = checkpoint.get("meta", {})
    classes = meta.get("CLASSES") or meta.get("dataset_meta", {}).get("classes")
    return weights, architecture, classes and tuple(classes)
