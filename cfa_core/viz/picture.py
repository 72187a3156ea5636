"""Boxes painted straight onto their image: quick at any size, and without torch or matplotlib."""

import io
import math

import cv2
import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from cfa_core.data.images import open_raster
from cfa_core.data.sample import Boxes, Detections
from cfa_core.viz import style

MAX_SIDE = 6144
MIN_SCORE = 0.3  # files keep doubtful detections for the metrics' sake; a picture is for the eye
_BLOCK = 2048


def jpeg(boxes: Boxes) -> bytes:
    """The image with its boxes, as the content of a file."""
    content = io.BytesIO()
    paint(boxes).save(content, "jpeg", quality=92, subsampling=0)
    return content.getvalue()


def paint(
    boxes: Boxes, max_side: int = MAX_SIDE, min_side: int = 1, min_score: float = MIN_SCORE
) -> Image.Image:
    """The image, scaled by a whole factor towards these bounds, with its boxes and their key."""
    pixels, shrink = _reduced(boxes, max_side)
    zoom = max(min_side // max(pixels.shape[:2]), 1)
    pixels = cv2.resize(pixels, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_NEAREST)
    shown = np.ones(len(boxes), bool)
    if isinstance(boxes, Detections):
        shown = boxes.scores >= min_score
    corners = np.rint((boxes.boxes * zoom / shrink - 0.5) * 16).astype(np.int32)
    key = []
    for label in np.unique(boxes.labels[shown]):
        colour = ImageColor.getrgb(style.class_colour(label))
        outlines = list(corners[shown & (boxes.labels == label)])
        # Twice over, as one smoothed line is faint and a wider one hides the gaps.
        cv2.polylines(pixels, outlines * 2, True, colour, 1, cv2.LINE_AA, shift=4)
        key.append((f"{boxes.classes[label]}: {len(outlines)}", colour))
    if not shown.all():
        key.append((f"hidden, score < {min_score:g}: {(~shown).sum()}", (200, 200, 200)))
    picture = Image.fromarray(pixels)
    pen, size = ImageDraw.Draw(picture), max(12, max(picture.size) // 90)
    font, top = ImageFont.load_default(size), 4.0
    for text, colour in key:
        left, _, right, bottom = pen.textbbox((6, top), text, font)
        pen.rectangle((left - 3, top - 1, right + 3, bottom + 3), style.INK)
        pen.text((6, top), text, colour, font)
        top = bottom + 4
    return picture


def _reduced(boxes: Boxes, max_side: int) -> tuple[np.ndarray, int]:
    """The image and the factor that it shrank by. It is read in blocks, never whole."""
    with open_raster(boxes.source, boxes.pixels) as raster:
        shrink = math.ceil(max(raster.width, raster.height) / max_side)
        step = math.ceil(_BLOCK / shrink) * shrink

        def block(x: int, y: int) -> np.ndarray:
            return np.asarray(Image.fromarray(raster.read(x, y, step, step)).reduce(shrink))

        xs, ys = range(0, raster.width, step), range(0, raster.height, step)
        return np.vstack([np.hstack([block(x, y) for x in xs]) for y in ys]), shrink
