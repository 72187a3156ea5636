import io

import numpy as np
import pytest
import shapely
import torch
from matplotlib.figure import Figure

from cfa_core.viz import draw, style


@pytest.fixture
def ax():
    return Figure(layout="constrained").subplots()


def test_a_window_of_an_image_keeps_its_pixel_coordinates_with_y_down(ax):
    pixels = np.random.default_rng(0).integers(255, size=(40, 60, 3), dtype=np.uint8)
    draw.image(ax, pixels, (10.5, -4, 30, 20))
    assert (ax.get_xlim(), ax.get_ylim()) == ((10.5, 30), (20, -4))
    assert tuple(ax.images[0].get_extent()) == (10, 30, 20, 0)
    assert np.array_equal(ax.images[0].get_array(), pixels[:20, 10:30])


def test_drawn_hulls_are_shapelys(ax):
    sets = torch.rand(20, 9, 2, generator=torch.Generator().manual_seed(0), requires_grad=True)
    paths = draw.hulls(ax, sets).get_paths()
    drawn = [shapely.Polygon(path.vertices).area for path in paths]
    expected = shapely.area(shapely.convex_hull(shapely.multipoints(draw.array(sets))))
    assert drawn == pytest.approx(expected)
    assert len(ax.collections) == 2


def test_no_hulls_draw_nothing(ax):
    assert not draw.hulls(ax, np.zeros((0, 9, 2))).get_paths()


def test_a_class_name_is_never_read_as_mathematics(ax):
    draw.legend(ax.figure, [style.Look(r"$\nonsense{$", "#000000")])
    ax.figure.savefig(io.BytesIO())
    assert len(ax.figure.legends[0].texts) == 1


def test_roles_differ_without_their_colours():
    roles = [style.TRUTH, style.POSITIVE, style.NEGATIVE, style.SECOND, style.POINT, style.LOCATION]
    assert len({(role.line, role.marker) for role in roles}) == len(roles)
