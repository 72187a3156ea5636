from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from cfa_core import geometry
from cfa_core.config import Tiling
from cfa_core.data import images
from cfa_core.data.dataset import load_dataset
from cfa_core.data.sample import Sample
from cfa_core.data.tiling import TileImages, cut, merge, windows
from cfa_core.errors import UserError
from label_files import IMAGE, noise, upright, write


def sample(source, *boxes):
    labels = np.arange(len(boxes))
    boxes = np.reshape(boxes, (-1, 4, 2))
    return Sample(
        name="a", boxes=boxes, labels=labels, difficult=labels < 0, classes=(), source=source
    )


def found(*boxes, score=0.9):
    return np.reshape(boxes, (-1, 4, 2)), np.full(len(boxes), score), np.zeros(len(boxes), int)


def test_windows_step_by_824_and_the_last_ends_at_the_border():
    assert windows(2000, 700, Tiling()).tolist() == [[x, 0, 1024, 700] for x in (0, 824, 976)]
    with pytest.raises(UserError, match="overlap"):
        windows(2000, 700, Tiling(200, 200))


@given(st.integers(1, 99), st.integers(1, 99), st.integers(0, 28))
def test_windows_cover_the_image_and_stay_on_it(width, height, overlap):
    covered, grid = (
        np.zeros((height + 1, width + 1), bool),
        windows(width, height, Tiling(32, overlap)),
    )
    for x, y, w, h in grid:
        covered[y : y + h, x : x + w] = True
    assert covered[:-1, :-1].all() and covered.sum() == width * height
    assert len(np.unique(grid, axis=0)) == len(grid)


def test_a_tile_takes_objects_that_are_70_percent_inside_uncut():
    left, right = cut(
        [sample(noise(100, 40), upright(53, 5, 10, 5), upright(54, 20, 10, 5))], Tiling(60, 20)
    )
    assert (left.labels.tolist(), right.labels.tolist()) == ([0], [0, 1])
    np.testing.assert_array_equal(left.boxes[0], upright(53, 5, 10, 5))
    np.testing.assert_array_equal(right.boxes[0], upright(13, 5, 10, 5))


def test_the_images_border_cuts_nothing_and_lost_objects_are_counted(caplog):
    scene = sample(noise(100, 40), upright(-8, 5, 10, 5), upright(0, 20, 100, 5))
    assert [tile.labels.tolist() for tile in cut([scene], Tiling(60, 20))] == [[0], []]
    assert "1 objects are left out" in caplog.text


def test_a_scene_is_decoded_once_for_all_its_tiles_and_threads(tmp_path, monkeypatch):
    decoded, decode = [], images._decode
    monkeypatch.setattr(images, "_decode", lambda *args: decoded.append(1) or decode(*args))
    tiles = cut([sample(write(tmp_path, {"a.png": IMAGE}) / "a.png")], Tiling(32, 8))
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(TileImages(tmp_path / "scratch").read, tiles))
    for (x, y, w, h), part in zip([tile.window for tile in tiles], parts, strict=True):
        np.testing.assert_array_equal(part, noise()[y : y + h, x : x + w])
    assert len(decoded) == 1


@pytest.mark.parametrize(("budget", "kept"), [(24_000, True), (23_999, False)])
def test_small_images_are_kept_within_the_budget(tmp_path, budget, kept):
    (tile,) = cut([sample(write(tmp_path, {"a.png": IMAGE}) / "a.png")], Tiling())
    store = TileImages(tmp_path / "scratch", budget)
    assert np.shares_memory(store.read(tile), store.read(tile)) == kept


def test_a_single_window_is_returned_unchanged():
    both = found(upright(0, 0, 9, 9), upright(1, 0, 9, 9))
    assert merge(windows(50, 50, Tiling()), [both], 50, 50) is both


@pytest.mark.parametrize("visible", [2, 20])
def test_the_cut_part_of_an_object_gives_way_to_the_whole(visible):
    part = found(upright(100 - visible, 5, visible, 9), score=0.99)
    whole = found(upright(40 - visible, 5, 30, 9))
    boxes, _, _ = merge(windows(160, 50, Tiling(100, 40)), [part, whole], 160, 50)
    np.testing.assert_array_equal(boxes, [upright(100 - visible, 5, 30, 9)])


def test_an_object_that_only_one_tile_finds_is_kept_even_at_the_edge():
    boxes, _, _ = merge(
        windows(160, 50, Tiling(100, 40)), [found(upright(90, 5, 10, 9)), found()], 160, 50
    )
    assert len(boxes) == 1


def test_merging_has_no_cap():
    grid = windows(3000, 3000, Tiling(1000, 0))
    packed = found(*(upright(x, y, 15, 15) for x in range(0, 1000, 20) for y in range(0, 1000, 20)))
    assert len(merge(grid, [packed] * 9, 3000, 3000)[0]) == 22_500


def test_each_ship_of_a_real_harbour_is_found_once_across_the_seams(shared_data):
    scene = load_dataset(shared_data / "scenes").train[0]
    ships = shapely.polygons(scene.boxes[scene.labels == scene.classes.index("ship")])
    grid, per_window = windows(1111, 1182, Tiling(256, 100)), []
    for x, y, w, h in grid:  # a detector that boxes whatever it sees of each ship
        parts = shapely.intersection(ships, shapely.box(x, y, x + w, y + h))
        rectangles = shapely.oriented_envelope(parts[shapely.area(parts) > 4])
        corners = shapely.get_coordinates(rectangles).reshape(-1, 5, 2)[:, :4]
        per_window.append(found(*(corners - (x, y))))
    boxes, _, labels = merge(grid, per_window, 1111, 1182)
    truth = shapely.get_coordinates(ships).reshape(-1, 5, 2)[:, :4]
    _, ship, _ = geometry.overlapping_pairs(boxes, truth, labels, np.zeros(len(truth), int), 0.5)
    assert len(set(ship)) == len(boxes) == len(ships)
