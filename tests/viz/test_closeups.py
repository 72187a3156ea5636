import numpy as np
import pytest

from cfa_core.data.sample import Sample
from cfa_core.engine.mistakes import neighbours
from cfa_core.errors import UserError
from cfa_core.viz.closeups import crowded_spots, views

SQUARE = np.array([[-10, -10], [10, -10], [10, 10], [-10, 10]], float)


def scene(centres, size=200, difficult=()):
    """Squares of side 20, each with a white pixel at its centre."""
    centres, pixels = np.array(centres, int).reshape(-1, 2), np.zeros((size, size, 3), np.uint8)
    pixels[centres[:, 1], centres[:, 0]] = 255
    return Sample(
        name=f"{len(centres)} squares",
        boxes=centres[:, None] + SQUARE,
        labels=np.zeros(len(centres), np.int64),
        classes=("square", "absent"),
        source=pixels,
        difficult=np.isin(np.arange(len(centres)), difficult),
    )


ROW = [(20, 100), (42, 100), (64, 100), (150, 30)]


def test_only_close_boxes_are_neighbours():
    assert np.transpose(neighbours(scene(ROW).boxes)).tolist() == [[0, 1], [1, 0], [1, 2], [2, 1]]


def test_the_spot_is_the_object_with_most_neighbours_that_is_not_difficult():
    (spot,) = crowded_spots([scene([]), scene([(50, 50)]), scene(ROW)])
    assert (spot.scene.name, spot.index, spot.kind) == ("4 squares", 1, "square")
    assert crowded_spots([scene(ROW, difficult=[1])])[0].index == 0


def test_neighbours_of_another_size_do_not_count():
    row = scene(ROW)
    row.boxes[3] = SQUARE * 4 + (42, 165)
    assert crowded_spots([row])[0].index == 1


def test_a_window_stays_inside_the_image():
    (spot,) = crowded_spots([scene(ROW)])
    assert spot.window(4)[0] == 0 and spot.window(100) == (0, 0, 200, 200)


def test_a_large_scene_is_cut_with_its_boxes_still_on_their_objects():
    large = scene([(30, 30), *(np.array(ROW) + 700)], size=1000)
    (spot,) = crowded_spots([large], side=128)
    assert spot.scene.image.shape == (128, 128, 3) and (len(spot.scene), spot.index) == (3, 1)
    x, y = spot.scene.boxes.mean(axis=1).astype(int).T
    assert spot.scene.image[y, x].all()


def test_views_skip_images_without_objects():
    assert [len(view) for view in views([scene([]), scene(ROW)], count=5)] == [4]
    with pytest.raises(UserError, match="none"):
        crowded_spots([scene([])])
