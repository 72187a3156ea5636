"""The data that a configuration names."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from cfa_core.config import Config, Scenes
from cfa_core.data import scenes
from cfa_core.data.dataset import fingerprint, load_dataset
from cfa_core.data.download import get_dota_mini
from cfa_core.data.sample import Dataset
from cfa_core.errors import UserError
from cfa_core.files import code_digest
from cfa_core.profiles import DOTA_MINI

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


def data_fingerprint(config: Config, dataset: Dataset | None = None) -> str:
    """What the data is, wherever it lies. Generated scenes need not be drawn to know that."""
    if isinstance(config.data, Scenes):
        return code_digest("data/scenes")
    return fingerprint(dataset or load_data(config))
