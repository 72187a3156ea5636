"""Pictures as SVG, in the figures' style. A frame takes a millisecond; matplotlib's takes fifty."""

import base64
import io
from html import escape
from typing import Any, Self

import numpy as np
from PIL import Image

from cfa_core import geometry
from cfa_core.viz import style
from cfa_core.viz.draw import Window, array
from cfa_core.viz.style import Look

DASHES = {"dashed": "6 4", "dotted": "1 4", "dashdot": "8 4 1 4"}
PLAIN = Look("", style.INK)
FAINT = Look("", style.GREY, width=0.6)


class Sketch:
    """One panel, showing a window (left, top, right, bottom) of the plane with y down.

    `drag` and `click` name the widget's input, a list of points, that the pointer then changes.
    """

    def __init__(self, window: Window, title: str = "", click: str = "") -> None:
        left, top, right, bottom = window
        self.unit = (right - left) / 340  # about a pixel on screen
        view = f"{left:g} {top:g} {right - left:g} {bottom - top:g}"
        self.parts = [
            f"<figure><figcaption>{escape(title)}</figcaption>",
            f'<svg viewBox="{view}" role="img" aria-label="{escape(title)}" data-click="{click}">',
        ]

    def markup(self) -> list[str]:
        return [*self.parts, "</svg></figure>"]

    def image(self, pixels: np.ndarray, dim: float = 0.4) -> Self:
        file, (height, width, _) = io.BytesIO(), pixels.shape
        Image.fromarray((pixels * (1 - dim)).astype(np.uint8)).save(file, "png", compress_level=1)
        address = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
        self.parts.append(f'<image width="{width}" height="{height}" href="{address}"/>')
        return self

    def line(self, xy: Any, look: Look = PLAIN, fill: float = 0, drag: str = "") -> Self:
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in array(xy).tolist())
        self.parts.append(
            f'<polyline points="{path}" stroke="{look.colour}" stroke-width="{look.width * 1.6:g}" '
            f'stroke-dasharray="{DASHES.get(look.line, "none")}" fill="{look.colour}" '
            f'fill-opacity="{fill}"{_handle(drag, 0)}/>'
        )
        return self

    def hulls(
        self, sets: Any, look: Look = style.POSITIVE, fill: float = 0, drag: str = ""
    ) -> Self:
        """The convex hulls of point sets [N, K, 2], or of one."""
        sets = array(sets).astype(np.float64)
        sets = sets.reshape(-1, *sets.shape[-2:])
        for xy, order, count in zip(sets, *geometry.convex_hull(sets), strict=True):
            self.line(xy[[*order[:count], order[0]]], look, fill, drag)
        return self

    def points(self, xy: Any, look: Look = style.POINT, size: float = 3.5, drag: str = "") -> Self:
        circles = (
            f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{size * self.unit:.2g}"{_handle(drag, index)}/>'
            for index, (x, y) in enumerate(array(xy).reshape(-1, 2).tolist())
        )
        self.parts.append(f'<g fill="{look.colour}" stroke="{style.INK}">{"".join(circles)}</g>')
        return self

    def arrows(self, starts: Any, steps: Any, look: Look = PLAIN) -> Self:
        for start, step in zip(array(starts), array(steps), strict=True):
            if (length := np.hypot(*step)) > self.unit:
                tip, back = start + step, -step * min(7 * self.unit / length, 0.5)
                across = back[::-1] * (0.45, -0.45)
                self.line([start, tip, tip + back + across, tip, tip + back - across], look)
        return self

    def square(self, centre: Any, side: float, colour: str) -> Self:
        corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * side / 2
        return self.line(array(centre) + corners, Look("", colour, width=0), 1)

    def text(self, xy: Any, text: str, colour: str = style.INK, anchor: str = "middle") -> Self:
        x, y = array(xy).tolist()
        self.parts.append(
            f'<text x="{x:.1f}" y="{y:.1f}" font-size="{13 * self.unit:.3g}" fill="{colour}" '
            f'text-anchor="{anchor}" dominant-baseline="middle">{escape(text)}</text>'
        )
        return self


def _handle(name: str, index: int) -> str:
    return f' data-drag="{name}" data-index="{index}"' if name else ""
