"""Runs and data sets small enough to make in a test."""

from dataclasses import replace

from PIL import Image

from cfa_core.config import Scenes
from cfa_core.data.scenes import draw_scene
from cfa_core.profiles import configure

SCENES = Scenes(train=4, val=3, size=96)


def toy_config(steps=10, data=SCENES, **recipe):
    config = configure("smoke", steps=steps)
    return replace(config, data=data, recipe=replace(config.recipe, **{"batch": 4} | recipe))


def write_dota(folder, samples):
    for kind in ("images", "labelTxt"):
        (folder / kind).mkdir(parents=True, exist_ok=True)
    for sample in samples:
        Image.fromarray(sample.image).save(folder / "images" / f"{sample.name}.png")
        lines = [
            " ".join([*map(str, corners.ravel().round(2)), sample.classes[label], "0\n"])
            for corners, label in zip(sample.boxes, sample.labels, strict=True)
        ]
        (folder / "labelTxt" / f"{sample.name}.txt").write_text("".join(lines))
    return folder


def toy_folder(folder, scenes=SCENES):
    for split in ("train", "val"):
        count = getattr(scenes, split)
        write_dota(folder / split, [draw_scene(scenes, split, n) for n in range(count)])
    return folder
