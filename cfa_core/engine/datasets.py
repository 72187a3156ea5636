"""The data that a configuration names."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from cfa_core.config import LARGEST_TILE, Config, Scenes, Tiling
from cfa_core.data import scenes
from cfa_core.data.dataset import fingerprint, load_dataset
from cfa_core.data.download import get_dota_mini
from cfa_core.data.sample import Dataset
from cfa_core.errors import UserError
from cfa_core.files import code_digest
from cfa_core.profiles import DOTA_MINI

LONGEST = 80  # pixels: a typical object is shrunk to less than this
_generate = lru_cache(maxsize=4)(scenes.generate)


def load_data(config: Config) -> Dataset:
    """The run's training and validation samples."""
    if isinstance(config.data, Scenes):
        dataset = _generate(config.data)
    else:
        folder = get_dota_mini() if config.data == DOTA_MINI else Path(config.data)
        dataset = load_dataset(folder, classes=config.classes, pixels=config.pixels)
    return hold_out(dataset, config.holdout) if config.holdout else dataset


def hold_out(dataset: Dataset, share: float) -> Dataset:
    """Make a share of the training images the validation split, in place of any that there was.

    They are taken in four runs by name, since neighbours by name are often tiles of one scene.
    """
    samples = sorted(dataset.train, key=lambda sample: sample.name)
    if not 0 < share < 1 or len(samples) < 2:
        raise UserError(f"cannot hold out a share of {share} from {len(samples)} training images")
    count = min(max(round(share * len(samples)), 1), len(samples) - 1)
    place_in_quarter = sorted(range(len(samples)), key=lambda n: 4 * n % len(samples))
    held = set(place_in_quarter[-count:])
    train = [sample for n, sample in enumerate(samples) if n not in held]
    return replace(dataset, train=train, val=[samples[n] for n in sorted(held)])


def fit_size(config: Config, dataset: Dataset) -> Config:
    """The run as it is trained. Under `recipe.fit_size`, large objects are seen shrunk.

    An object's typical length is the geometric mean, over classes, of their median long sides.
    """
    if not config.recipe.fit_size or not any(map(len, dataset.train)):
        return config
    boxes = np.concatenate([sample.boxes for sample in dataset.train])
    labels = np.concatenate([sample.labels for sample in dataset.train])
    lengths = np.linalg.norm(np.diff(boxes, axis=1), axis=2).max(1).clip(min=1)
    typical = geometric_mean(np.median(lengths[labels == label]) for label in np.unique(labels))
    shrink: int = config.architecture.shrink
    if shrink == 1:  # any other is the user's choice
        shrink = next((n for n in (1, 2, 4) if typical / n < LONGEST), 8)
    crop, tiling = config.recipe.crop, config.tiling
    if tiling == Tiling():  # likewise
        tiling = Tiling(min(tiling.size * shrink, LARGEST_TILE), tiling.overlap * shrink)
    return replace(
        config,
        architecture=replace(config.architecture, shrink=shrink),  # type: ignore[arg-type]
        recipe=replace(config.recipe, crop=crop and crop * shrink),
        tiling=tiling,
    )


def data_fingerprint(config: Config, dataset: Dataset | None = None) -> str:
    """What the data is, wherever it lies. Generated scenes need not be drawn to know that."""
    if isinstance(config.data, Scenes):
        return code_digest("data/scenes")
    return fingerprint(dataset or load_data(config))
