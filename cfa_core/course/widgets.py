"""The lessons' interactive pictures. Every number in them comes from `ops` and `method`."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate

import shapely
import torch
from IPython.display import HTML, display
from matplotlib import colormaps
from matplotlib.colors import to_hex
from torch import Tensor

from cfa_core import ops
from cfa_core.course.sketch import FAINT, Sketch
from cfa_core.course.widget import Frame, Inputs, Widget, markup
from cfa_core.data.sample import Sample
from cfa_core.data.scenes import draw_pair
from cfa_core.engine.detector import Detector
from cfa_core.method import Adaptation, adapt
from cfa_core.method.generation import nearest_locations
from cfa_core.profiles import PRESETS
from cfa_core.records import Prediction, Targets, turn
from cfa_core.viz import style
from cfa_core.viz.draw import Window, around
from cfa_core.viz.style import LOCATION, NEGATIVE, POSITIVE, SECOND, TRUTH, Look

SHARED = Look("intersection", style.SERIES[0], width=0)
ENCLOSING = Look("enclosing hull R", style.GREY, "dotted")
GRADIENT = Look("gradient", style.SERIES[1])
DESCENT_RATE, STEPS_PER_FRAME = 60.0, 10
MOST_RECORDED = 400


def march(points: Tensor, steps: Sequence[tuple[list[int], int, int]]) -> Widget:
    """Replays a Jarvis march. A step is the corners so far, the best point and its challenger."""
    best_look, rival_look = replace(SECOND, label="best so far"), replace(NEGATIVE, label="tried")

    def draw(step: int) -> Frame:
        sketch = Sketch(around(points, 6))
        corners, best, rival = steps[min(step, len(steps) - 1)]
        if step == len(steps):
            sketch.line(points[[*corners, corners[0]]], POSITIVE, 0.2)
            said = f"Back at the start. The corners are {corners}."
        else:
            sketch.line(points[corners], POSITIVE).line(points[[corners[-1], best]], best_look)
            sketch.line(points[[corners[-1], rival]], replace(rival_look, width=2))
            outcome = "is the best so far" if best == rival else f"does not beat {best}"
            said = f"At corner {corners[-1]}: point {rival} {outcome}."
        sketch.points(points, size=10)
        for index, xy in enumerate(points):
            sketch.text(xy, str(index))
        return [sketch, replace(POSITIVE, label="hull"), best_look, rival_look, said]

    return Widget(draw, {"step": range(len(steps) + 1)}, {"step": 2})


def ciou(points: Tensor, box: Tensor) -> Widget:
    """Nine points and a box to drag. Play runs gradient descent on one minus the measure."""

    def measure(name: str, angle: int, xy: list, centre: list, *_: int) -> tuple[Tensor, ...]:
        hull = torch.tensor([xy], dtype=torch.float32, requires_grad=True)
        placed = turn(box, torch.tensor(math.radians(angle))) - box.mean(0) + torch.tensor(centre)
        (ops.ciou if name == "CIoU" else ops.iou)(hull, placed[None]).backward()
        assert hull.grad is not None
        return hull.detach(), placed[None], hull.grad[0]

    def draw(name: str, angle: int, xy: list, centre: list, step: int) -> Frame:
        hull, placed, gradient = measure(name, angle, xy, centre)
        iou, value = ops.iou(hull, placed).item(), ops.ciou(hull, placed).item()
        sketch = Sketch((0, 0, 130, 80)).hulls(torch.cat([hull, placed], 1), ENCLOSING, 0.1)
        sketch.hulls(hull, POSITIVE, 0.25)
        # The kernels return the intersection's area only, so Shapely outlines it for the shading.
        shared = shapely.MultiPoint(xy).convex_hull & shapely.Polygon(placed[0].tolist())
        sketch.line(shapely.get_coordinates(shared), SHARED, 0.4).hulls(placed, TRUTH, 0.12, "box")
        sketch.arrows(xy, gradient * 12 / gradient.norm(dim=1).max().clamp(min=4e-3), GRADIENT)
        sketch.points(xy, size=4, drag="points")
        said = f"IoU {iou:.3f} − empty share of R {iou - value:.3f} = CIoU {value:.3f}"
        keys = [replace(POSITIVE, label="hull"), TRUTH, SHARED, ENCLOSING, GRADIENT]
        return [sketch, *keys, f"{said}   (step {step})"]

    def advance(inputs: Inputs, _: int = 0) -> Inputs:
        for _ in range(STEPS_PER_FRAME):
            hull, _box, gradient = measure(*(inputs[name] for name in start))
            moved = (hull[0] + DESCENT_RATE * gradient).double().round(decimals=3).tolist()
            inputs = inputs | {"points": moved, "step": inputs["step"] + 1}
        return inputs

    start = {"measure": "CIoU", "turn the box (°)": 0, "points": points.tolist()}
    start |= {"box": [box.mean(0).tolist()], "step": 0}
    sliders = {"measure": ["CIoU", "IoU"], "turn the box (°)": range(-90, 91, 5)}
    firsts = (start | {"measure": name} for name in ("CIoU", "IoU"))
    films = [frame for first in firsts for frame in accumulate(range(75), advance, initial=first)]
    return Widget(draw, sliders, start, advance, films)


def locations(detector: Detector, scene: Sample) -> Widget:
    """Click an image to see what the nearest location of a level predicts."""
    prediction, image = detector(scene.image), scene.image
    grid, scores = prediction.locations, prediction.logits[0].sigmoid()
    first, second = prediction.points(1)[0], prediction.points(2)[0]
    looks = [replace(NEGATIVE, label="stage 1", width=1.6), replace(POSITIVE, label="stage 2")]

    def draw(stride: int, click: list) -> Frame:
        level = grid.stride == stride
        at = (grid.xy - torch.tensor(click)).norm(dim=1).where(level, torch.inf).argmin()
        scene_panel = Sketch(_whole(scene), "click anywhere", "click").image(image, 0.3)
        scene_panel.points(grid.xy[level], size=1.6).hulls(first[at], looks[0])
        scene_panel.hulls(second[at], looks[1], 0.2).points(second[at])
        scene_panel.points(grid.xy[at], LOCATION, 5.5)
        bars = Sketch((0, 0, 100, 100), "its scores, from 0 to 1")
        for row, label in enumerate(scores[at].argsort(descending=True)[:5].sort()[0].tolist()):
            score, y = scores[at, label].item(), 20 + 16 * row
            bars.text((10, y - 6), f"{detector.classes[label]}  {score:.2f}", anchor="start")
            bars.line([(10, y), (90, y)], Look("", "#e4e6ea", width=8))
            bars.line([(10, y), (10 + 80 * score, y)], Look("", style.SERIES[0], width=8))
        x, y = grid.xy[at].tolist()
        return [scene_panel, bars, LOCATION, *looks, f"Location ({x:g}, {y:g}) at stride {stride}"]

    def at(index: Tensor | int) -> Inputs:
        return {"stride": int(grid.stride[index]), "click": [grid.xy[index].tolist()]}

    surest, count = scores.amax(1).argmax(), len(grid.xy)
    recorded = [at(surest), *map(at, range(0, count, count // MOST_RECORDED + 1))]
    return Widget(draw, {"stride": grid.strides}, at(surest), recorded=recorded)


def watch(scene: Sample, training: Iterable[tuple[int, Prediction]]) -> None:
    """Show each object's own hull as `training` yields predictions, then a slider over them all."""
    targets, frames = Targets.of([scene.boxes], [scene.labels]), {}
    screen = display(HTML(""), display_id=True)
    for step, prediction in training:
        own = nearest_locations(prediction.locations, targets)[0][0]
        hulls = prediction.points(1)[0, own].detach()
        sketch = Sketch(_whole(scene)).image(scene.image).hulls(scene.boxes, TRUTH)
        sketch.hulls(hulls, POSITIVE, 0.15).points(hulls, size=2)
        said = f"Step {step}: mean CIoU {ops.ciou(hulls, targets.boxes[0]).mean():.2f}"
        frame: Frame = [sketch, TRUTH, replace(POSITIVE, label="stage 1"), said]
        frames[step], body = frame, "".join(markup(frame))
        screen.update(HTML(f'<style>{Widget._css}</style><div class="cfa">{body}</div>'))
    screen.update(Widget(frames.__getitem__, {"step": frames}, {"step": max(frames)}))


def adaptation(detector: Detector, kind: str = "ship") -> Widget:
    """Two neighbours, and all that the second stage decides about their hulls."""

    @cache
    def look(gap: int) -> tuple[Sample, Prediction, Targets]:
        pair = draw_pair(gap, kind)
        return pair, *detector.look(pair)

    def draw(preset: str, gap: int, top_i: int, gamma: float) -> Frame:
        pair, prediction, targets = look(gap)
        decided = adapt(prediction, targets, replace(PRESETS[preset], top_i=top_i, gamma=gamma))
        assert decided.sets and decided.quality is not None and decided.share is not None
        hulls, owner, members = prediction.points(1)[0], decided.owner[0], decided.sets.members[0]
        in_sets, window = members[members >= 0], (16, 16, 80, 80)
        scene = Sketch(window, "the two sets").image(pair.image, 0.5).hulls(pair.boxes, TRUTH)
        scene.hulls(hulls[in_sets[owner[in_sets] < 0]], replace(NEGATIVE, width=0.7))
        scene.hulls(hulls[owner == 0], POSITIVE, 0.1).hulls(hulls[owner == 1], SECOND, 0.1)
        fit = (1 / decided.quality[0]).where(decided.candidate[0] >= 0, 0)
        weight, most = decided.weight[0], 0.8 if preset == "paper" else 2.0
        fits = _heat(Sketch(window, "1 / L of every candidate (as in Fig. 7)"), decided, fit, 3)
        weights = _heat(Sketch(window, "weight in the loss"), decided, weight, most)
        share = decided.share[0][members >= 0].mean()
        said = (
            f"{len(in_sets)} hulls in sets, {(owner >= 0).sum()} positive; total weight "
            f"{weight.sum():.2f}; mean share of own object {share:.2f}"
        )
        return [scene, _curves(decided), fits, weights, TRUTH, POSITIVE, SECOND, NEGATIVE, said]

    gaps = [0, 2, 4, 8, 16]
    sliders = {"preset": ["paper", "released", "corrected"], "gap (px)": gaps, "I": [1, 2, 4, 6]}
    start = {"preset": "corrected", "gap (px)": 0, "I": 6, "γ": 0.75}
    return Widget(draw, {**sliders, "γ": [0.25, 0.5, 0.75, 1]}, start)  # type: ignore[dict-item]


def _whole(scene: Sample) -> Window:
    return 0, 0, scene.image.shape[1], scene.image.shape[0]


def _curves(decided: Adaptation) -> Sketch:
    """f(L)·L over L for the hulls of each set: Fig. 5(a) with real numbers."""
    assert decided.sets and decided.split
    sketch = Sketch((-14, -92, 86, 8), "the split: f(L)·L against L")
    scale = torch.tensor([40.0, -100.0])
    sketch.line([(0, -85), (0, 0), (82, 0)], FAINT).text((-7, -50), "0.5").text((-7, 0), "0")
    sketch.text((40, 4), "1").text((78, 4), "L = 2")
    for index, look in enumerate((POSITIVE, SECOND)):
        member = decided.sets.members[0, index] >= 0
        losses, positive = decided.sets.losses[0, index], decided.split.positive[0, index]
        xy = torch.stack([losses, losses * decided.split.confidence[0, index]], 1) * scale
        sketch.line(xy[member], replace(look, width=0.6))
        sketch.points(xy[positive], look, 5).points(xy[member & ~positive], NEGATIVE)
    return sketch


def _heat(sketch: Sketch, decided: Adaptation, values: Tensor, most: float) -> Sketch:
    """A value [N] for each location, as cells of the finest level. Of several the largest shows."""
    grid, colours = decided.prediction.locations, colormaps[style.HEAT]
    sketch.square(grid.xy.mean(0), 2 * grid.xy.max().item(), to_hex(colours(0.0)))
    order = [index for index in values.argsort().tolist() if values[index] > 0]
    cells = {tuple(grid.xy[index].tolist()): values[index].item() for index in order}
    for xy, value in cells.items():
        sketch.square(xy, grid.strides[0], to_hex(colours(0.1 + 0.9 * value / most)))
    sketch.hulls(decided.targets.boxes[0], TRUTH)
    for xy, value in cells.items():
        sketch.text(xy, f"{value:.1f}", style.INK if value > 0.6 * most else "#ffffff")
    return sketch
