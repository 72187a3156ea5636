from dataclasses import replace

import numpy as np
import pytest
import shapely

from cfa_core.config import Scenes
from cfa_core.data.scenes import CLASSES, draw_pair, draw_scene, draw_shelf, generate
from cfa_core.data.scenes.canvas import Canvas
from cfa_core.data.scenes.sprites import sprite
from cfa_core.errors import UserError


def nearest_gaps(sample):
    boxes = shapely.polygons(sample.boxes)
    distances = shapely.distance(boxes[:, None], boxes)
    np.fill_diagonal(distances, np.inf)
    return distances.min(axis=1, initial=np.inf)


def test_a_scene_depends_on_seed_split_and_index_alone():
    spec = Scenes(train=3, val=1)
    scene = draw_scene(Scenes(), "train", 2)
    assert np.array_equal(generate(spec).train[2].source, scene.source)
    assert np.array_equal(generate(spec).train[2].boxes, scene.boxes)
    for other in [(spec, "val", 2), (spec, "train", 1), (replace(spec, seed=1), "train", 2)]:
        assert not np.array_equal(draw_scene(*other).source, scene.source)


@pytest.mark.parametrize("gap", [(0.5, 2.5), (4, 4), (16, 16)])
@pytest.mark.parametrize("size", [64, 191, 256])
def test_neighbours_keep_the_gap(size, gap):
    scenes = generate(Scenes(train=12, val=0, size=size, gap=gap)).train
    gaps = np.concatenate([nearest_gaps(scene) for scene in scenes])
    assert gaps.min() >= gap[0] - 1e-4
    if size > 64:  # the smallest scene has no room for two planes at a wide gap
        assert np.median(gaps) <= gap[1] + 3


def test_default_scenes_are_packed_with_every_class():
    scenes = generate(Scenes(train=40, val=0)).train
    per_scene = np.bincount(np.concatenate([s.labels for s in scenes])) / len(scenes)
    assert 30 < per_scene.sum() < 48
    assert len(per_scene) == len(CLASSES) and per_scene.min() > 6


def test_a_large_scene_is_as_densely_packed():
    scene = draw_scene(Scenes(size=1024), "val", 0)
    assert scene.source.shape == (1024, 1024, 3) and scene.source.dtype == np.uint8
    assert 25 < len(scene) / 16 < 48


def test_exactly_the_objects_that_the_border_cuts_are_difficult():
    scene = draw_scene(Scenes(size=512), "val", 0)
    whole = shapely.box(0, 0, 512, 512).contains(shapely.polygons(scene.boxes))
    assert scene.difficult.any() and np.array_equal(scene.difficult, ~whole)


@pytest.mark.parametrize("turn", [0, 0.4, 2.0])
def test_a_drawn_rectangle_covers_its_box_to_a_fraction_of_a_pixel(turn):
    canvas = Canvas(64, ("crate",))
    canvas.put(sprite("crate", 0), 30.3 + 33.8j, np.exp(1j * turn))
    cover = canvas.things[..., 3] / 255
    box = shapely.Polygon([(c.real, c.imag) for c in canvas.boxes[0]])
    y, x = np.mgrid[:64, :64] + 0.5
    centre = [np.average(x, weights=cover), np.average(y, weights=cover)]
    assert centre == pytest.approx(box.centroid.coords[0], abs=1 / 8)  # one drawing sample
    assert abs(cover.sum() - box.area) / box.length < 0.1


@pytest.mark.parametrize("kind", [*CLASSES, "product"])
def test_outlines_touch_all_sides_of_their_box_and_stay_inside(kind):
    for seed in range(5):
        thing = sprite(kind, seed)
        rows, columns = np.nonzero(thing.texture[..., 3] > 50)
        extent = np.array([np.ptp(columns) + 1, np.ptp(rows) + 1]) / 2
        assert extent == pytest.approx([thing.length, thing.width], abs=1.1)


@pytest.mark.parametrize("gap", [0, 1.5, 16])
def test_a_pair_is_exactly_gap_apart(gap):
    assert nearest_gaps(draw_pair(gap)) == pytest.approx([gap, gap], abs=1e-9)


def test_a_shelf_is_packed_without_overlap():
    shelf = draw_shelf()
    assert len(shelf) > 50 and shelf.classes == ("product",)
    assert nearest_gaps(shelf).min() >= 0.5


@pytest.mark.parametrize("spec", [Scenes(size=32), Scenes(size=50_000), Scenes(gap=(-1, 2))])
def test_impossible_scenes_are_refused(spec):
    with pytest.raises(UserError):
        draw_scene(spec, "train", 0)
