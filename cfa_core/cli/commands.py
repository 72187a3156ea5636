"""What each command does. Each imports only what it needs, since torch alone takes seconds."""

import json
import os
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cfa_core.config import Pixels, Tiling
from cfa_core.errors import UserError
from cfa_core.overrides import override
from cfa_core.profiles import configure, recipe_for_use

if TYPE_CHECKING:
    from cfa_core.data.sample import Boxes


def reproduce(given: Namespace) -> None:
    """Run the experiment notebooks and write the report."""
    from cfa_core.report import driver

    options = ("profile", "data", "out", "only", "steps", "preset", "recipe", "slurm")
    print(driver.reproduce(**{name: getattr(given, name) for name in options}))


def report(given: Namespace) -> None:
    """Write the report from stored runs, without training."""
    from cfa_core.report import driver

    print(driver.report(given.runs, given.out))


def train(given: Namespace) -> None:
    """Train a detector. The same command again resumes, or says that it is done."""
    from cfa_core.engine.devices import choose_device
    from cfa_core.engine.run import MODEL
    from cfa_core.engine.train import train

    device = choose_device(given.device)
    for_real_images = "mini" if device.type == "cuda" else "laptop"
    profile = given.profile or (for_real_images if given.data else "quick")
    recipe = given.recipe or recipe_for_use(profile, given.preset)
    config = configure(profile, given.data, given.preset, recipe, given.steps, given.seed)
    config = replace(
        config,
        holdout=given.holdout,
        classes=given.classes and tuple(given.classes),
        pixels=_pixels(given, config.pixels),
        tiling=_tiling(given, config.tiling),
    )
    if given.weights:
        weights = None if given.weights == "none" else given.weights
        config = replace(config, architecture=replace(config.architecture, weights=weights))
    run = train(override(config, *given.set), given.out, device)
    if os.environ.get("RANK", "0") == "0":
        unscored = "Not scored: the data has no val split. --holdout 0.2 makes one."
        print(_score_table(run.scores) if run.scores else unscored)
        print(f"done: {run.folder / MODEL}")


def predict(given: Namespace) -> None:
    """Find the objects in images of any size."""
    from cfa_core.data.images import find_images

    images = find_images(given.images)  # a wrong path is told before torch is loaded

    from tqdm import tqdm

    from cfa_core import Detector, outputs
    from cfa_core.data.results import check_output, write_detections

    detector = Detector.load(given.model, given.device)
    stored = detector.settings
    # A YOLO file has no scores, so doubtful boxes in it could not be told from the others.
    usual_score = 0.3 if given.format == "yolo" else stored.decoding.score
    decoding = replace(stored.decoding, score=usual_score if given.score is None else given.score)
    pixels, tiling = _pixels(given, stored.pixels), _tiling(given, stored.tiling)
    detector.configure(decoding=decoding, pixels=pixels, tiling=tiling)

    check_output(images, detector.classes, given.out, given.format, given.force)
    pictures = [f"pictures/{outputs.escape(image.stem)}.jpg" for image in images if given.draw]
    outputs.check_free(given.out, pictures, given.force)
    found = list(tqdm(detector.predict_all(images), "predicting", len(images), disable=None))
    write_detections(found, given.out, given.format, given.force)
    _draw(dict(zip(pictures, found, strict=False)), given.out)
    print(f"{sum(map(len, found)):,} detections in {len(found):,} images: {given.out}")


def evaluate(given: Namespace) -> None:
    """Score Task1 files against labels."""
    from cfa_core.data.dataset import load_dataset
    from cfa_core.data.results import read_detections
    from cfa_core.engine.evaluate import evaluate

    dataset = load_dataset(given.data, classes=given.classes, images=False)
    samples = dataset.val or dataset.train
    scores = evaluate(read_detections(given.detections, samples), samples, given.rule)
    if given.curves:
        from cfa_core.cli.curves import write_curves

        write_curves(scores, given.curves, given.force)
    summary = scores.summary()
    print(json.dumps(summary) if given.json else _score_table(summary))


def inspect(given: Namespace) -> None:
    """Count a data set's images and objects, and list every problem in it."""
    from cfa_core import outputs
    from cfa_core.data.inspect import inspect

    found = inspect(given.folder, classes=given.classes, pixels=_pixels(given, Pixels()))
    if given.draw:
        pictures: dict[str, Boxes] = {
            f"{split}/{outputs.escape(sample.name)}.jpg": sample
            for split, samples in found.reading.splits.items()
            for sample in samples
            if sample.source in found.reading.sizes
        }
        outputs.check_free(given.draw, list(pictures), given.force)
        _draw(pictures, given.draw)
    print(json.dumps(found.summary()) if given.json else found)
    if errors := found.errors:
        raise UserError(errors[0] + f" (and {len(errors) - 1:,} more)" * (len(errors) > 1))


def get(given: Namespace) -> None:
    """Build DOTA-mini from its public source."""
    from cfa_core.data.download import get_dota_mini

    print(get_dota_mini(given.out))


def course(given: Namespace) -> None:
    """Write the lessons' student copies, their solutions and a static site."""
    from cfa_core.course import build_course

    print(build_course(given.out, given.force))


def notebooks(given: Namespace) -> None:
    """Copy the lessons and the experiment notebooks out, for editing."""
    from cfa_core import outputs
    from cfa_core.files import bundled

    source = bundled("notebooks")
    names = [path.relative_to(source).as_posix() for path in sorted(source.glob("*/*.ipynb"))]
    outputs.check_free(given.out, names, given.force)
    for name in names:
        print(outputs.write(given.out, name, (source / name).read_bytes()))


def doctor(given: Namespace) -> None:
    """Show versions, device and kernels, and check the kernels' answers."""
    from cfa_core.cli.doctor import examine

    for line in examine():
        print(line, flush=True)


def _pixels(given: Namespace, usual: Pixels) -> Pixels:
    return Pixels(
        tuple(given.bands) if given.bands else usual.bands,
        tuple(given.value_range) if given.value_range else usual.value_range,
    )


def _tiling(given: Namespace, usual: Tiling) -> Tiling:
    size = usual.size if given.tile is None else given.tile
    overlap = usual.overlap * size // usual.size if given.overlap is None else given.overlap
    return Tiling(size, overlap)


def _draw(pictures: dict[str, "Boxes"], out: Path) -> None:
    if not pictures:
        return
    from tqdm import tqdm

    from cfa_core import outputs
    from cfa_core.viz.picture import jpeg

    for name, boxes in tqdm(pictures.items(), "drawing", disable=None):
        outputs.write(out, name, jpeg(boxes))


def _score_table(scores: dict[str, Any]) -> str:
    rows = [("class", "objects", "AP")]
    for name, ap in scores["AP"].items():
        rows.append((name, f"{scores['objects'][name]:,}", "n/a" if ap is None else f"{ap:.1%}"))
    rows += [
        (name.replace("_", ":"), "", f"{scores[name]:.1%}") for name in ("mAP", "AP75", "AP50_95")
    ]
    rows += [(f"COCO {name}", "", f"{value:.1%}") for name, value in scores["coco"].items()]
    width = max(len(row[0]) for row in rows)
    lines = [f"{name:{width}}{objects:>9}{ap:>8}" for name, objects, ap in rows]
    return "\n".join([*lines, scores["protocol"]])
