"""A picture in the making, and the boxes of what stands on it.

Places and headings are complex numbers x + iy, in pixels; pixel i covers i to i + 1.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from cfa_core.data.sample import Sample
from cfa_core.data.scenes.sprites import TEXELS, Sprite

Colour = Sequence[float]


def corners(thing: Sprite, centre: complex, heading: complex) -> list[complex]:
    half = complex(thing.length, thing.width) / 2
    return [centre + heading * c for c in (half, -half.conjugate(), -half, half.conjugate())]


def _fixed_point(points: Sequence[complex] | np.ndarray) -> np.ndarray:
    """OpenCV's drawing coordinates: sixteenths of a pixel, from the first pixel's centre."""
    return (np.array(points, complex)[..., None].view(float) * 16 - 8).astype(np.int32)


class Canvas:
    """Flat ground, and above it a layer of things that cast shadows."""

    def __init__(self, size: int, classes: tuple[str, ...]) -> None:
        self.size, self.classes = size, classes
        self.ground = np.zeros((size, size, 3), np.uint8)
        self.things = np.zeros((size, size, 4), np.uint8)
        self.boxes: list[list[complex]] = []
        self.labels: list[int] = []

    def fill(self, polygon: Sequence[complex] | np.ndarray, colour: Colour) -> None:
        cv2.fillConvexPoly(self.ground, _fixed_point(polygon), colour, cv2.LINE_8, 4)

    def lines(self, ends: Sequence | np.ndarray, colour: Colour, width: int = 1) -> None:
        """Paint the segments `ends` [N, 2] on the ground."""
        cv2.polylines(self.ground, list(_fixed_point(ends)), False, colour, width, cv2.LINE_AA, 4)

    def _window(self, box: list[complex]) -> tuple[complex, np.ndarray]:
        """The part of the upper layer around a box, and where that part starts."""
        xs, ys = [c.real for c in box], [c.imag for c in box]
        left, top = max(int(min(xs)) - 1, 0), max(int(min(ys)) - 1, 0)
        return complex(left, top), self.things[top : int(max(ys)) + 2, left : int(max(xs)) + 2]

    def is_free(self, box: list[complex]) -> bool:
        return not self._window(box)[1].any()

    def put(self, thing: Sprite, centre: complex, heading: complex) -> None:
        """Draw a thing whose centre is in the picture, and label it if it is of a class."""
        box = corners(thing, centre, heading)
        origin, window = self._window(box)
        rows, columns = thing.texture.shape[:2]
        step = heading / TEXELS
        shift = centre - origin - (0.5 + 0.5j) - step * complex(columns - 1, rows - 1) / 2
        matrix = np.array([[step.real, -step.imag, shift.real], [step.imag, step.real, shift.imag]])
        # Things never overlap, so their shares of a pixel simply add up.
        cv2.add(window, cv2.warpAffine(thing.texture, matrix, window.shape[1::-1]), dst=window)
        if thing.kind in self.classes:
            self.boxes.append(box)
            self.labels.append(self.classes.index(thing.kind))

    def photograph(self, name: str, rng: Generator) -> Sample:
        """Add stains, sunlight and sensor noise, and return the picture with its labels."""
        shape = (self.size, self.size)
        cover = cv2.extractChannel(self.things, 3)
        sun = np.column_stack([np.eye(2), rng.uniform(-2.5, 2.5, 2)])
        shadow = cv2.blur(cv2.warpAffine(cover, sun, shape, flags=cv2.INTER_NEAREST), (3, 3))
        stains = rng.integers(226, 256, (self.size // 12, self.size // 12), np.uint8)
        light = cv2.addWeighted(cv2.resize(stains, shape), 1, shadow, -0.42, 0)
        light = cv2.multiply(light, 255 - cover, scale=1 / 255)
        image = cv2.multiply(self.ground, cv2.merge([light] * 3), scale=1 / 255)
        image = cv2.add(image, cv2.cvtColor(self.things, cv2.COLOR_RGBA2RGB))
        noise = cv2.merge([np.frombuffer(rng.bytes(self.size**2), np.uint8).reshape(shape)] * 3)
        grain = rng.uniform(0.03, 0.06)
        image = cv2.addWeighted(image, rng.uniform(0.88, 1.08), noise, grain, -128 * grain)
        boxes = np.array(self.boxes, complex).reshape(-1, 4, 1).view(float)
        return Sample(
            name=name,
            boxes=boxes,
            labels=np.array(self.labels, np.int64),
            classes=self.classes,
            source=image,
            difficult=abs(boxes - self.size / 2).max(axis=(1, 2)) > self.size / 2,
        )
