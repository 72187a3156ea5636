"""From a hull at every location to a list of boxes: threshold, rectangles, NMS."""

import torch
from torch import Tensor

from cfa_core import ops
from cfa_core.config import Decoding
from cfa_core.records import Prediction


def decode(prediction: Prediction, decoding: Decoding) -> list[tuple[Tensor, Tensor, Tensor]]:
    """Each image's boxes [n, 4, 2], scores [n] and labels [n], best score first."""
    found = []
    rectangle = ops.moment_rect if decoding.rectangle == "moments" else ops.min_area_rect
    for scores, shapes in zip(prediction.logits.sigmoid(), prediction.shapes(2), strict=True):
        likely = scores > decoding.score
        if decoding.per_level is not None:
            levels = prediction.locations.maps(scores.amax(1))
            ranks = [level.flatten().argsort(descending=True).argsort() for level in levels]
            likely &= torch.cat(ranks)[:, None] < decoding.per_level
        locations, labels = likely.nonzero(as_tuple=True)
        boxes, scores = rectangle(shapes[locations]), scores[locations, labels]
        kept = ops.nms(boxes, scores, decoding.iou, labels)[: decoding.per_image]
        found.append((boxes[kept], scores[kept], labels[kept]))
    return found
