"""Where things stand. Roads cut a scene into districts, each a car park, a harbour or an apron.

A district is convex and holds parallel rows that stay inside it, so no two objects ever overlap.
"""

import cmath
import math
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from cfa_core.config import Scenes
from cfa_core.data.sample import Dataset, Sample
from cfa_core.data.scenes.canvas import Canvas, Colour, corners
from cfa_core.data.scenes.sprites import Sprite, sprite
from cfa_core.errors import UserError

CLASSES = ("car", "ship", "plane")
_DISTRICT = 128  # pixels across, on average
_ROAD = 6
_MODELS = 96  # of each kind in a split; no two splits share one


@dataclass(frozen=True)
class _Land:
    """One use of a district. Objects stand on both sides of a spine: a pier or a painted line."""

    kind: str
    ground: Colour
    spine: Colour
    spine_width: int
    spines: tuple[float, ...]  # their distances from the district's middle
    vacancy: float  # the chance that a run of neighbours ends after each one
    clutter: tuple[str, ...]


_LANDS = (
    _Land("car", (84, 87, 94), (150, 150, 146), 1, (-32, 32), 0.2, ("tree", "tree", "crate")),
    _Land("ship", (34, 88, 112), (164, 142, 110), 4, (0,), 0.1, ("crate",)),
    _Land("plane", (138, 136, 128), (206, 178, 84), 1, (0,), 0.0, ("tree", "crate")),
)
_DECK = (0, 1, 2, 2)  # dealt to every four districts: two aprons, as each holds few objects


def generate(spec: Scenes) -> Dataset:
    """Both splits of the generated data set."""
    train = [draw_scene(spec, "train", index) for index in range(spec.train)]
    return Dataset(CLASSES, train, [draw_scene(spec, "val", index) for index in range(spec.val)])


def draw_scene(spec: Scenes, split: str, index: int) -> Sample:
    """One scene, the same whatever else is drawn. Objects that the border cuts are `difficult`."""
    if not 64 <= spec.size <= spec.size * spec.zoom <= 2048:
        raise UserError(
            f"generated scenes are 64 to 2048 pixels wide, got {spec.size} at zoom {spec.zoom}"
        )
    if not 0 <= spec.gap[0] <= spec.gap[1]:
        raise UserError(f"gap is (least, most) pixels between neighbours, got {spec.gap}")
    split_seed = zlib.crc32(f"{spec.seed} {split}".encode())
    rng = np.random.default_rng([split_seed, index])
    canvas = Canvas(spec.size, CLASSES)
    outlines = _district_outlines(spec.size, rng)
    lands = (_LANDS[land] for _ in outlines for land in rng.permutation(_DECK))
    for outline, land in zip(outlines, lands, strict=False):
        _District(canvas, outline, land, spec, rng, first_model=split_seed * _MODELS).build()
    roads = [(cell[i - 1], cell[i]) for cell in outlines for i in range(len(cell))]
    canvas.lines(roads, (104, 124, 84), _ROAD + 2)
    canvas.lines(roads, (172, 166, 152), _ROAD - 3)
    scene = canvas.photograph(f"{split}_{index:04d}", rng)
    pixels = cv2.resize(scene.image, (spec.size * spec.zoom,) * 2, interpolation=cv2.INTER_NEAREST)
    return replace(scene, source=pixels, boxes=scene.boxes * spec.zoom)


def _district_outlines(size: int, rng: Generator) -> list[np.ndarray]:
    """The Voronoi cells of a shaken grid. A far ring of further sites closes the outer cells."""
    count = max(round(size / _DISTRICT), 1)
    ticks = (np.arange(count) + 0.5) * size / count
    sites = np.dstack(np.meshgrid(ticks, ticks)).reshape(-1, 2)
    sites += rng.uniform(-0.22, 0.22, sites.shape) * size / count
    ring = [(x * size, y * size) for x in (-1, 0.5, 2) for y in (-1, 0.5, 2) if x != 0.5 or y != x]
    diagram = cv2.Subdiv2D((-2 * size, -2 * size, 5 * size, 5 * size))
    inner = [diagram.insert(site) for site in sites.tolist()]
    diagram.insert(ring)
    cells, _ = diagram.getVoronoiFacetList(inner)
    return [np.asarray(cell).view(np.complex64)[:, 0] for cell in cells]


class _District:
    """Fills one convex outline of a canvas."""

    def __init__(
        self,
        canvas: Canvas,
        outline: np.ndarray,
        land: _Land,
        spec: Scenes,
        rng: Generator,
        first_model: int,
    ) -> None:
        self.canvas, self.outline, self.spec, self.rng = canvas, outline, spec, rng
        self.land, self.first_model = land, first_model
        self.contour = outline[:, None].view(np.float32)
        self.middle = complex(*self.contour.clip(0, spec.size).mean(axis=0))
        self.along = cmath.rect(1, math.radians(rng.uniform(-spec.tilt, spec.tilt)))
        self.slant = min(spec.tilt / 90, 1) * rng.uniform(-0.5, 0.5) * (rng.random() < 0.4)

    def build(self) -> None:
        tint = self.rng.uniform(0.85, 1.15) * self.rng.uniform(0.98, 1.02, 3)
        self.canvas.fill(self.outline, (tint * self.land.ground).tolist())
        # A picture smaller than a district has room for one whole row.
        for distance in self.land.spines if self.spec.size >= _DISTRICT else (-12,):
            middle = self.middle + 1j * self.along * distance * (1 + self.spec.gap[1] / 32)
            start, end = self._reach(middle, -self.along), self._reach(middle, self.along)
            self.canvas.lines([(start, end)], self.land.spine, self.land.spine_width)
            for side in (1j, -1j):
                self._row(start, abs(end - start), side)
        spots = self.rng.uniform(-0.48, 0.48, (self.rng.poisson(9 * self.spec.clutter), 2))
        for x, y in spots.tolist():
            thing = self._pick(self.land.clutter[int(self.rng.random() * len(self.land.clutter))])
            centre = self.middle + complex(x, y) * _DISTRICT
            box = corners(thing, centre, self.along)
            if self._holds(box) and self.canvas.is_free(box):
                self.canvas.put(thing, centre, self.along)

    def _row(self, start: complex, length: float, side: complex) -> None:
        """Park objects side by side along a spine, with their boxes `gap` apart."""
        rng, land = self.rng, self.land
        heading = self.along * side * cmath.rect(1, self.slant)
        cos, sin = math.cos(self.slant), math.sin(self.slant)
        bays, vacant = [], int(rng.integers(4)) if rng.random() < 3 * land.vacancy else 0
        things = iter(lambda: self._pick(land.kind), None)
        for thing, offset in _side_by_side(things, length * cos, self.spec.gap, rng):
            clearance = (land.spine_width + self.spec.gap[0]) / 2 + rng.random()
            away = clearance + (thing.length * cos + thing.width * abs(sin)) / 2
            centre = start + self.along * ((offset - side.imag * away * sin) / cos + side * away)
            box = corners(thing, centre, heading)
            if not self._holds(box):
                continue
            if vacant:
                vacant -= 1
                bays.append(box[:2])
                continue
            self.canvas.put(thing, centre, heading * (1 if rng.random() < 0.7 else -1))
            vacant = int(rng.integers(2, 6)) if rng.random() < land.vacancy else 0
        if bays and land.kind == "car":
            self.canvas.lines(bays, land.spine)

    def _pick(self, kind: str) -> Sprite:
        return sprite(kind, self.first_model + int(self.rng.random() * _MODELS))

    def _depth(self, point: complex) -> float:
        return cv2.pointPolygonTest(self.contour, (point.real, point.imag), True)

    def _reach(self, point: complex, direction: complex) -> complex:
        """Walk until a road is met or the picture lies well behind."""
        for _ in range(12):
            point += direction * min(max(self._depth(point), 0), _DISTRICT / 14)
        return point

    def _holds(self, box: list[complex]) -> bool:
        """Whether a box is off the roads, with enough of it in the picture to be recognised."""
        centre, last = (box[0] + box[2]) / 2, self.spec.size - 5
        in_picture = 5 < centre.real < last and 5 < centre.imag < last
        margin = max(_ROAD + 4, self.spec.gap[0]) / 2
        return in_picture and all(self._depth(corner) > margin for corner in box)


def _side_by_side(
    things: Iterator[Sprite], room: float, gap: tuple[float, float], rng: Generator
) -> Iterator[tuple[Sprite, float]]:
    """As many things as fit in `room`, each with the distance of its middle from the start."""
    edge = 0.0
    for thing in things:
        if edge + thing.width > room:
            return
        yield thing, edge + thing.width / 2
        edge += thing.width + gap[0] + (gap[1] - gap[0]) * rng.random()


def draw_pair(
    gap: float = 1.0, kind: str = "ship", angle: float = 30.0, size: int = 96, seed: int = 0
) -> Sample:
    """Two neighbours, `gap` pixels apart and turned by `angle` degrees; all else stays the same."""
    if kind not in CLASSES:
        raise UserError(f"there is no class {kind!r}; choose from {', '.join(CLASSES)}")
    canvas, heading = Canvas(size, CLASSES), cmath.rect(1, math.radians(angle))
    canvas.ground[:] = _LANDS[CLASSES.index(kind)].ground
    for index, side in enumerate((-1j, 1j)):
        thing = sprite(kind, 2 * seed + index)
        if not 0 <= gap < size - thing.width:
            raise UserError(f"a gap of {gap} does not fit a picture of {size} pixels")
        canvas.put(thing, size * (0.5 + 0.5j) + heading * side * (thing.width + gap) / 2, heading)
    return canvas.photograph(f"pair_{seed}", np.random.default_rng(seed))


def draw_shelf(
    gap: tuple[float, float] = (0.5, 2.5), angle: float = 15.0, size: int = 256, seed: int = 0
) -> Sample:
    """Shelves of packed products, as a camera tilted by `angle` degrees sees them."""
    rng, canvas = np.random.default_rng(seed), Canvas(size, ("product",))
    along = cmath.rect(1, math.radians(angle))
    canvas.ground[:] = (62, 56, 54)
    for height in range(-size, size, 50):
        start = size * (0.5 + 0.5j) + along * complex(-size, height)
        canvas.lines([(start + 3j * along, start + along * (2 * size + 3j))], (196, 190, 178), 4)
        facings = np.repeat(rng.integers(_MODELS, size=size), rng.integers(2, 6, size))
        things = (sprite("product", int(model)) for model in facings)
        for thing, offset in _side_by_side(things, 2 * size, gap, rng):
            centre = start + along * complex(offset, -thing.length / 2)
            if 0 < centre.real < size and 0 < centre.imag < size:
                canvas.put(thing, centre, -1j * along)
    return canvas.photograph(f"shelf_{seed}", rng)
