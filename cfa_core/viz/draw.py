"""Small functions that put computed data, NumPy or torch, on given axes. Pixels, y down."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection, PolyCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D

from cfa_core import geometry
from cfa_core.data.sample import Detections, Sample
from cfa_core.viz import style
from cfa_core.viz.style import Look

Window = tuple[float, float, float, float]  # left, top, right, bottom


def array(values: Any) -> np.ndarray:
    return values.detach().cpu().numpy() if hasattr(values, "detach") else np.asarray(values)


def panels(rows: int, columns: int, width: float = style.PAGE) -> tuple[Figure, np.ndarray]:
    """A pyplot figure of square axes [rows, columns], with room for titles and a legend."""
    import matplotlib.pyplot as plt

    side = min(width / columns, style.COLUMN)
    size = (max(side * columns, 0.7 * width), rows * side + 0.5)
    return plt.subplots(rows, columns, figsize=size, squeeze=False, layout="compressed")


def frame(ax: Axes, window: Window) -> None:
    """Show this part of the plane as an image is shown: equal scales, y down, no ticks."""
    left, top, right, bottom = window
    ax.set(xlim=(left, right), ylim=(bottom, top), aspect="equal", xticks=[], yticks=[])
    ax.spines[:].set_visible(False)


def image(ax: Axes, pixels: Any, window: Window | None = None, dim: float = 0.0) -> None:
    """An 8-bit RGB image [H, W, 3], or a window of it. `dim`, up to 1, lets lines stand out."""
    pixels = array(pixels)
    window = window or (0, 0, pixels.shape[1], pixels.shape[0])
    left, top = (max(int(edge), 0) for edge in window[:2])
    part = pixels[top : int(np.ceil(window[3])), left : int(np.ceil(window[2]))]
    if dim:
        muted = part + dim / 2 * (part.mean(axis=2, keepdims=True) - part)
        white = max(muted.max(initial=0), 128)  # a dark close-up is not darkened further
        part = (muted * (255 / white) * (1 - 0.8 * dim)).astype(np.uint8)
    # Unsmoothed close-ups show the pixels that the network sees, and make far smaller files.
    smoothing = "none" if max(part.shape) <= 320 else "antialiased"
    extent = (left, left + part.shape[1], top + part.shape[0], top)
    ax.imshow(part, extent=extent, interpolation=smoothing)
    frame(ax, window)


def field(
    ax: Axes, values: Any, stride: float, window: Window, top: float | None = None
) -> AxesImage:
    """A value for each location [rows, columns], in colours from 0 to `top` or else over their own
    range. The first location stands on the image's corner, not half a cell inside it."""
    values, half = array(values), stride / 2
    extent = (-half, values.shape[1] * stride - half, values.shape[0] * stride - half, -half)
    low = None if top is None else 0
    shown = ax.imshow(values, style.HEAT, vmin=low, vmax=top, extent=extent, interpolation="none")
    ax.set_facecolor(shown.cmap(0))
    frame(ax, window)
    return shown


def boxes(
    ax: Axes, corners: Any, look: Look = style.TRUTH, fill: float = 0.0, colours: Any = None
) -> PolyCollection:
    """Polygons [N, K, 2], or one [K, 2]. `fill` is an opacity; `colours` has one for each."""
    corners = array(corners)
    edges = to_rgba_array(look.colour if colours is None else colours)
    shapes = PolyCollection(
        list(corners.reshape(-1, *corners.shape[-2:])),
        edgecolors=edges,
        facecolors=edges * (1, 1, 1, fill),
        linestyles=look.line,
        linewidths=look.width,
        joinstyle="round",
    )
    ax.add_collection(shapes)
    return shapes


def points(ax: Axes, xy: Any, look: Look = style.POINT, size: float = 12) -> PathCollection:
    """Points [..., 2], with a dark rim that keeps them visible on any ground."""
    x, y = array(xy).reshape(-1, 2).T
    marker = look.marker or "o"
    return ax.scatter(x, y, size, look.colour, marker=marker, ec=style.INK, lw=0.4, zorder=3)


def hulls(
    ax: Axes, sets: Any, look: Look = style.POSITIVE, fill: float = 0.15, dots: float = 12
) -> PolyCollection:
    """The convex hulls of point sets [N, K, 2], or of one, with their points at size `dots`."""
    sets = array(sets).astype(np.float64)
    sets = sets.reshape(-1, *sets.shape[-2:])
    order = geometry.convex_hull(sets)[0]
    order = np.where(order < 0, order[:, :1], order)
    if dots:
        points(ax, sets, style.POINT, dots)
    return boxes(ax, np.take_along_axis(sets, order[..., None], axis=1), look, fill)


def sample(ax: Axes, scene: Sample, window: Window | None = None, dim: float = 0.0) -> None:
    """An image and its ground truth. Difficult objects, which are not scored, are fainter."""
    image(ax, scene.image, window, dim)
    boxes(ax, scene.boxes[~scene.difficult])
    boxes(ax, scene.boxes[scene.difficult], replace(style.TRUTH, width=0.5))


def detections(ax: Axes, found: Detections, min_score: float = 0.3) -> list[Look]:
    """Detected boxes, coloured by class. Returns the looks of the classes drawn, for `legend`."""
    sure = found.scores >= min_score
    looks = []
    for label in np.unique(found.labels[sure]):
        looks.append(Look(found.classes[label], style.class_colour(label), marker="", width=1.0))
        boxes(ax, found.boxes[sure & (found.labels == label)], looks[-1])
    return looks


def legend(figure: Figure, looks: Sequence[Look], columns: int = 5) -> None:
    """One legend under the whole figure. `dataclasses.replace` gives a look another label."""
    handles = [
        Line2D(
            [],
            [],
            color=look.colour,
            linestyle=look.line,
            marker=look.marker if look.line == "none" else "",
            mfc=look.colour,
            mec=style.INK,
            mew=0.5,
            ms=5,
        )
        for look in looks
    ]
    labels = [style.literal(look.label) for look in looks]
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, columnspacing=1.4)


def around(shapes: Any, margin: float = 8.0) -> Window:
    """The square window that holds all these points [..., 2], with a margin."""
    xy = array(shapes).reshape(-1, 2)
    centre, half = (xy.min(0) + xy.max(0)) / 2, np.ptp(xy, axis=0).max() / 2 + margin
    return (*(centre - half).tolist(), *(centre + half).tolist())
