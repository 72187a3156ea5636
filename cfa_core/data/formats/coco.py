"""COCO's JSON with polygons, and SKU110K-R's, which adds `rbbox` = [cx, cy, w, h, angle]."""

import json
import math
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from cfa_core import geometry
from cfa_core.data.formats import Labels, is_number, numbers, read_text, rectangle, upright
from cfa_core.data.problems import Problems

# SKU110K-R's users disagree on the angle. Each reading's factor to clockwise radians:
READINGS = {
    "radians, clockwise": 1.0,
    "degrees, counter-clockwise": -math.pi / 180,
    "degrees, clockwise": math.pi / 180,
    "radians, counter-clockwise": -1.0,
}
_MAX_POINTS = geometry.kernels.MAX_POINTS
_MISSHAPEN = (ValueError, KeyError, TypeError, AttributeError)


def parse(file: Path) -> Any:
    try:
        return json.loads(read_text(file))
    except json.JSONDecodeError as error:
        raise ValueError(f"is truncated or not valid JSON ({error})") from error


def is_coco(content: Any) -> bool:
    return isinstance(content, dict) and {"images", "annotations", "categories"} <= content.keys()


def read(file: Path, content: Any, problems: Problems, notes: list[str]) -> list[Labels]:
    try:
        images = {str(image["id"]): _image(file, image) for image in content["images"]}
        names = {str(kind["id"]): str(kind["name"]) for kind in content["categories"]}
        rotated = [item for item in content["annotations"] if item.get("rbbox")]
        if len(images) < len(content["images"]) or len(names) < len(content["categories"]):
            raise ValueError("two images or two categories have the same id")
    except _MISSHAPEN as error:
        problems.error("unreadable file", file, f"is not laid out as COCO's JSON: {_why(error)}")
        return []
    factor = _angle_factor(file, rotated, problems, notes) if rotated else 1.0
    for index, item in enumerate(content["annotations"]):
        place = item.get("id", index)
        where = f"{file}, annotation {place}"
        try:
            image, kind = str(item["image_id"]), str(item["category_id"])
            if image not in images:
                raise ValueError(f"no image has the id {image}")
            if kind not in names:
                raise ValueError(f"no category has the id {kind}; known: {names}")
            if item.get("iscrowd") in (1, "1"):
                problems.warn("crowd", where, "is a crowd, not an object; skipped")
                continue
            if not (corners := _outline_box(item) or _rotated_box(item, factor)):
                x, y, w, h = numbers(item["bbox"])
                corners = upright(x, y, x + w, y + h)
                problems.warn("no polygon", where, "has no polygon; its upright bbox is used")
            images[image].add(place, corners, names[kind])
        except _MISSHAPEN as error:
            problems.error("malformed object", where, _why(error))
    return list(images.values())


def _why(error: Exception) -> str:
    return f"{error} is missing" if isinstance(error, KeyError) else str(error)


def _image(file: Path, image: Any) -> Labels:
    path, size = image["file_name"], [image.get("width"), image.get("height")]
    written_size = tuple(numbers(size)) if all(map(is_number, size)) else None
    return Labels(PureWindowsPath(path).stem, file, None, path, written_size, "annotation")


def _outline_box(item: Any) -> list[float]:
    parts = item.get("segmentation")
    if not parts or isinstance(parts, dict):  # a dict is run-length data
        return []
    parts = parts if isinstance(parts[0], list) else [parts]
    if any(len(part) % 2 for part in parts):
        raise ValueError("a polygon has an odd count of coordinates")
    flat = numbers([value for part in parts for value in part])
    if not flat or (len(flat) == 8 and item.get("rbbox")):
        return flat
    points = np.reshape(flat, (-1, 2))
    if len(points) > _MAX_POINTS:  # keep the outermost point in each of that many directions
        turns = np.linspace(0, 2 * np.pi, _MAX_POINTS, endpoint=False)
        points = points[(points @ [np.cos(turns), np.sin(turns)]).argmax(axis=0)]
    return geometry.min_area_rect(points[None]).ravel().tolist()


def _rotated_box(item: Any, factor: float) -> list[float]:
    if not item.get("rbbox"):
        return []
    *box, angle = numbers(item["rbbox"])
    if len(box) != 4:
        raise ValueError("rbbox must be [cx, cy, w, h, angle]")
    return rectangle([*box, angle * factor])


def _angle_factor(file: Path, items: list[Any], problems: Problems, notes: list[str]) -> float:
    """The reading of `rbbox` that agrees best with the polygons, or else with the angles' range."""
    angles, outlines, boxes = [], [], []
    for item in items[:: 1 + len(items) // 2000]:
        try:
            each = [_rotated_box(item, factor) for factor in READINGS.values()]
            angles.append(abs(float(item["rbbox"][4])))
            if outline := _outline_box(item):
                outlines.append(outline)
                boxes += each
        except _MISSHAPEN:
            continue  # reported when its turn comes
    if not outlines:
        reading = list(READINGS)[max(angles, default=0) > 2 * math.pi]
        notes.append(f"{file.name}: corners are taken from rbbox, read as {reading}")
        cause = f"has no polygons to confirm that rbbox is in {reading}; draw some labels to check"
        problems.warn("uncertain angle", file, cause)
        return READINGS[reading]
    pair, truth = np.arange(len(boxes)), np.reshape(outlines, (-1, 4, 2)).repeat(len(READINGS), 0)
    i, _, iou = geometry.overlapping_pairs(np.reshape(boxes, (-1, 4, 2)), truth, pair, pair, 0.0)
    agreement = np.bincount(i % len(READINGS), iou, len(READINGS)) / len(outlines)
    reading = list(READINGS)[agreement.argmax()]
    verdict = f"rbbox agrees best as {reading} (mean IoU {agreement.max():.2f})"
    notes.append(f"{file.name}: corners are taken from segmentation; {verdict}")
    if agreement.max() < 0.9:
        problems.warn("uncertain angle", file, f"rbbox and segmentation differ: {verdict}")
    return READINGS[reading]
