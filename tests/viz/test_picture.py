import io
import subprocess
import sys
from dataclasses import replace

import numpy as np
from PIL import Image, ImageColor

from cfa_core.data.sample import Detections
from cfa_core.viz import style
from cfa_core.viz.picture import jpeg, paint

SQUARE = np.array([[[0, 0], [1, 0], [1, 1], [0, 1]]], float)


def found(size=200, score=0.9):
    """One box, from the middle of a black image to three quarters of it."""
    return Detections(
        name="black",
        boxes=(SQUARE + 2) * size / 4 + 0.5,
        labels=np.array([0]),
        classes=("$x^<b>",),
        scores=np.array([score]),
        source=np.zeros((size, size, 3), np.uint8),
    )


def painted_span(picture):
    """First and last bright column of the row that crosses the box."""
    row = np.asarray(picture)[picture.height * 5 // 8].max(axis=1)
    return np.flatnonzero(row > 150)[[0, -1]].tolist()


def test_a_picture_has_its_boxes_in_place_and_leaves_the_source_alone():
    boxes = found()
    picture = Image.open(io.BytesIO(jpeg(boxes)))
    assert picture.size == (200, 200) and painted_span(picture) == [100, 150]
    colour = ImageColor.getrgb(style.class_colour(0))
    assert np.allclose(picture.getpixel((100, 125)), colour, atol=8)
    assert not boxes.source.any()


def test_a_large_scene_shrinks_together_with_its_boxes():
    picture = paint(found(size=2400), max_side=800)
    assert picture.size == (800, 800)
    assert np.allclose(painted_span(picture), [400, 600], atol=1)


def test_doubtful_detections_are_not_painted():
    assert not np.asarray(paint(found(score=0.1)))[90:].any()


def test_boxes_show_themselves_only_if_they_have_an_image():
    assert Image.open(io.BytesIO(found()._repr_png_())).size == (400, 400)
    assert replace(found(), source=None)._repr_png_() is None


def test_painting_needs_neither_torch_nor_matplotlib():
    code = "import sys, cfa_core.viz.picture; print({'torch', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
