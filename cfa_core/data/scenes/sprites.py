"""What each kind of thing looks like from above.

A design is a length, a width and coloured polygons. Polygons are complex numbers x + iy in a unit
square around 0 with the nose towards +x. The first is the outline, and it touches all four sides,
so the square, once stretched and turned, is the thing's tight box.
"""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numpy.random import Generator

Design = tuple[float, float, list[tuple[np.ndarray, np.ndarray]]]

TEXELS = 2  # per pixel in a sprite, so that turning it does not blur the gaps shut
_FINE = 8  # samples per pixel while a sprite is drawn
_GLASS = np.array([38, 50, 64])
_WHITE = np.array([238, 238, 232])
_PAINTS = np.array(
    [
        [236, 236, 232],
        [190, 196, 202],
        [196, 56, 48],
        [52, 104, 186],
        [232, 184, 62],
        [58, 142, 128],
        [222, 120, 52],
        [132, 140, 152],
    ]
)


@dataclass(frozen=True, eq=False)
class Sprite:
    """A thing's size in pixels, and its centred picture: premultiplied RGBA, nose to the right."""

    kind: str
    length: float
    width: float
    texture: np.ndarray


def _mirrored(*half: complex) -> np.ndarray:
    return np.array([*half, *(point.conjugate() for point in reversed(half))])


def _band(front: float, back: float, half_width: float) -> np.ndarray:
    return _mirrored(complex(front, half_width), complex(back, half_width))


def _paint(rng: Generator) -> np.ndarray:
    return _PAINTS[rng.integers(len(_PAINTS))] * rng.uniform(0.85, 1.03) + rng.normal(0, 4, 3)


def _car(rng: Generator) -> Design:
    paint, front, back = _paint(rng), rng.uniform(0.2, 0.3), rng.uniform(-0.42, -0.28)
    body = _mirrored(0.5 + 0.22j, 0.46 + 0.4j, 0.34 + 0.5j, -0.4 + 0.5j, -0.48 + 0.42j, -0.5 + 0.2j)
    glass = _mirrored(front + 0.15j, front - 0.04 + 0.4j, back + 0.03 + 0.38j, back + 0.15j)
    roof = _band(front - 0.16, back + 0.1, 0.31)
    parts = [(body, paint), (glass, _GLASS), (roof, paint * 1.08)]
    return rng.uniform(18, 24), rng.uniform(9, 11), parts


def _ship(rng: Generator) -> Design:
    length, bow, stern = rng.uniform(28, 46), rng.uniform(0, 0.2), rng.uniform(0.3, 0.44)
    hull = _mirrored(0.5, 0.42 + 0.2j, 0.3 + 0.37j, bow + 0.5j, -0.25 + 0.5j, -0.5 + stern * 1j)
    deck = np.array([[186, 146, 100], [204, 208, 208], [172, 88, 66]])[rng.integers(3)]
    parts = [(hull, _WHITE * rng.uniform(0.85, 1.03)), (hull.real * 0.88 + hull.imag * 0.72j, deck)]
    if rng.random() < 0.35:  # a freighter: cargo, and the bridge aft
        parts += [(_band(x, x - 0.12, 0.27), _paint(rng)) for x in (0.2, 0.05, -0.1)]
        bridge, end = -0.27, -0.42
    else:
        bridge, end = rng.uniform(0.05, 0.2), rng.uniform(-0.3, -0.18)
    parts += [(_band(bridge, end, 0.3), _GLASS), (_band(bridge - 0.05, end, 0.26), _WHITE)]
    return length, float(np.interp(length, (28, 46), (9.7, 13.3))) + rng.uniform(-0.7, 0.7), parts


def _plane(rng: Generator) -> Design:
    length, tip, paint = rng.uniform(29, 41), rng.uniform(-0.2, 0.02), _paint(rng)
    nose = (0.5, 0.46 + 0.045j, 0.38 + 0.07j)
    wing = (0.17 + 0.07j, tip + 0.5j, tip - 0.07 + 0.5j, -0.06 + 0.17j, -0.07 + 0.07j)
    tail = (-0.34 + 0.05j, -0.45 + 0.2j, -0.5 + 0.2j, -0.47 + 0.03j)
    engine = _band(0.2 + tip / 3, 0.06 + tip / 3, 0.03)
    parts = [
        (_mirrored(*nose, *wing, *tail), _WHITE * rng.uniform(0.8, 0.95)),
        (engine + 0.21j, paint),
        (engine - 0.21j, paint),
        (_mirrored(*nose, -0.25 + 0.07j, -0.48 + 0.02j), _WHITE * 1.05),
        (_band(0.43, 0.4, 0.04), _GLASS),
        (_mirrored(-0.26, -0.34 + 0.045j, -0.48 + 0.025j), paint),
    ]
    return length, float(np.clip(length * rng.uniform(0.88, 1.04), 28, 42)), parts


def _crate(rng: Generator) -> Design:
    """Containers, sheds and pontoons: of a car's or a ship's size and colour, but neither."""
    paint = _paint(rng)
    ribs = [(_band(x + 0.025, x - 0.025, 0.44), paint * 0.8) for x in np.linspace(-0.4, 0.4, 6)]
    return rng.uniform(13, 30), rng.uniform(8, 12), [(_band(0.5, -0.5, 0.5), paint), *ribs]


def _tree(rng: Generator) -> Design:
    crown = np.exp(2j * np.pi * np.arange(16) / 16) * rng.uniform(0.38, 0.5, 16)
    green, size = np.array([56, 94, 54]) * rng.uniform(0.85, 1.15), rng.uniform(10, 19)
    return size, size, [(crown, green), (crown * 0.7j, green * 1.2), (crown * -0.35, green * 1.4)]


def _product(rng: Generator) -> Design:
    paint, neck = _paint(rng), rng.choice([0.18, 0.3, 0.5])
    body = _mirrored(0.5 + neck * 1j, 0.34 + neck * 1j, 0.18 + 0.5j, -0.47 + 0.5j, -0.5 + 0.4j)
    cap, label, mark = _band(0.5, 0.4, neck), _band(0.05, -0.3, 0.5), _band(-0.05, -0.2, 0.25)
    parts = [(body, paint), (cap, _paint(rng)), (label, _WHITE), (mark, paint * 0.7)]
    return rng.uniform(26, 40), rng.uniform(11, 17), parts


_DESIGNS = {
    "car": _car,
    "ship": _ship,
    "plane": _plane,
    "crate": _crate,
    "tree": _tree,
    "product": _product,
}


@lru_cache(maxsize=1024)
def sprite(kind: str, seed: int) -> Sprite:
    """One thing of this kind. Cached: drawing it costs ten times as much as placing it."""
    length, width, parts = _DESIGNS[kind](np.random.default_rng(seed))
    size = np.ceil([length + 4, width + 4]).astype(int)
    fine = np.zeros((size[1] * _FINE, size[0] * _FINE, 4), np.uint8)
    for polygon, colour in parts:
        points = (polygon[:, None].view(float) * (length, width) + size / 2) * _FINE - 0.5
        cv2.fillPoly(
            fine, [np.rint(points * 16).astype(np.int32)], [*colour.tolist(), 255], shift=4
        )
    texture = cv2.resize(fine, (size * TEXELS).tolist(), interpolation=cv2.INTER_AREA)
    return Sprite(kind, length, width, cv2.GaussianBlur(texture, (3, 3), 0.5))
