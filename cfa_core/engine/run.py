"""A run is a folder. Its `run.json` alone is enough for every table; see docs/training.md."""

import hashlib
import json
import platform
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cfa_core.config import Config, Scenes, from_json, to_json
from cfa_core.data.sample import Dataset, Detections, Sample
from cfa_core.drawable import Drawable
from cfa_core.engine.datasets import load_data
from cfa_core.errors import UserError
from cfa_core.files import code_digest, replacing

if TYPE_CHECKING:
    from cfa_core.engine.detector import Detector

FORMAT_VERSION = 1
RECORD, MODEL, CHECKPOINT = "run.json", "model.safetensors", "checkpoint.safetensors"
SNAPSHOTS, DETECTIONS = "snapshots.npz", "detections.npz"
_LEARNING = (
    *("method", "records.py", "model/backbone.py", "model/network.py"),
    *("data/batches.py", "engine/learner.py", "engine/muon.py"),
)


def identity(config: Config, fingerprint: str) -> dict[str, Any]:
    """All that decides a run's result: not its labels, and not where its data lies."""
    fields = to_json(config) | {"fingerprint": fingerprint}
    ignored = (
        ("profile", "preset") if isinstance(config.data, Scenes) else ("profile", "preset", "data")
    )
    return {name: value for name, value in fields.items() if name not in ignored}


def run_key(config: Config, fingerprint: str) -> str:
    """A run's folder name in a store of runs. Editing the code that learns changes it too."""
    text = json.dumps([identity(config, fingerprint), code_digest(*_LEARNING)], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


@dataclass(frozen=True, eq=False)
class Snapshots:
    """The hulls of a few fixed crops at T moments of training: one hull for each object."""

    steps: np.ndarray  # [T]
    images: np.ndarray  # [P, S, S, 3] uint8
    boxes: np.ndarray  # [P, M, 4, 2]
    labels: np.ndarray  # [P, M], -1 for padding
    hulls: np.ndarray  # [T, 2 stages, P, M, 9, 2], at the location that stage 1 gives each object


class Run(Drawable):
    """Reads a run's folder, or only its record."""

    def __init__(self, path: str | Path) -> None:
        file = Path(path) / RECORD if Path(path).is_dir() else Path(path)
        self.folder = file.parent
        try:
            self.record: dict[str, Any] = json.loads(file.read_bytes())
            if self.record["format_version"] > FORMAT_VERSION:
                raise UserError(f"{file} was written by a later release of CFA; upgrade to open it")
            self.config: Config = from_json(Config, self.record["config"])
        except (FileNotFoundError, KeyError, TypeError, ValueError) as error:
            raise UserError(f"{file} is missing, damaged or not the record of a run") from error

    def __repr__(self) -> str:
        state = f"mAP {self.scores['mAP']:.3f}" if self.scores else f"step {self.record['step']}"
        return f"Run({self.config.profile}, {self.config.preset}, seed {self.config.seed}, {state})"

    @property
    def finished(self) -> bool:
        return self.record["finished"]

    @property
    def scores(self) -> dict[str, Any] | None:
        """`Scores.summary()` on the validation split, if there is one and the run is finished."""
        return self.record["scores"]

    @property
    def history(self) -> dict[str, list[float]]:
        """Columns step, rate, init, refine, cls and positives: means since the row before."""
        return self.record["history"]

    @cached_property
    def dataset(self) -> Dataset:
        return load_data(self.config)

    @cached_property
    def val(self) -> list[Sample]:
        """`dataset.val`, without drawing the training scenes."""
        data = self.config.data
        if isinstance(data, Scenes) and not self.config.holdout:
            return load_data(replace(self.config, data=replace(data, train=0))).val
        return self.dataset.val

    @cached_property
    def detector(self) -> "Detector":
        from cfa_core.engine.detector import Detector

        return Detector.load(self.folder / MODEL)

    @cached_property
    def snapshots(self) -> Snapshots:
        return Snapshots(**self._arrays(SNAPSHOTS))

    @cached_property
    def detections(self) -> list[Detections]:
        """What the finished model found in each sample of `val`."""
        stored, samples = self._arrays(DETECTIONS), self.val
        if stored["names"].tolist() != [sample.name for sample in samples]:
            raise UserError(f"{self.folder} was scored on other images than {self.config.data} has")
        ends = stored["counts"].cumsum()[:-1]
        columns = (np.split(stored[name], ends) for name in ("boxes", "scores", "labels"))
        return [Detections.on(*parts) for parts in zip(samples, *columns, strict=True)]

    def _arrays(self, name: str) -> dict[str, np.ndarray]:
        if not (self.folder / name).exists():
            raise UserError(f"{self.folder} has no {name}: unfinished, unscored, or only a record")
        with np.load(self.folder / name) as file:
            return dict(file)


def save_record(folder: Path, record: dict[str, Any]) -> None:
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in record.items())
    with replacing(folder / RECORD) as scratch:
        scratch.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def save_arrays(path: Path, arrays: dict[str, Any]) -> None:
    with replacing(path) as scratch:
        np.savez(scratch, **arrays)


def save_detections(folder: Path, found: Sequence[Detections]) -> None:
    arrays = {
        "names": [image.name for image in found],
        "counts": [len(image) for image in found],
        "boxes": np.concatenate([image.boxes for image in found], dtype=np.float32),
        "scores": np.concatenate([image.scores for image in found]),
        "labels": np.concatenate([image.labels for image in found]),
    }
    save_arrays(folder / DETECTIONS, arrays)


def new_record(config: Config, dataset: Dataset, fingerprint: str, steps: int) -> dict[str, Any]:
    packages = {name: version(name) for name in ("cfa-core", "torch", "numpy")}
    return {
        "format_version": FORMAT_VERSION,
        "config": to_json(config),
        "fingerprint": fingerprint,
        "classes": dataset.classes,
        "images": {"train": len(dataset.train), "val": len(dataset.val)},
        "versions": packages | {"python": platform.python_version()},
        "commit": _commit(),
        "steps": steps,
        "step": 0,
        "seconds": 0.0,
        "finished": False,
        "scores": None,
        "history": {name: [] for name in ("step", "rate", "init", "refine", "cls", "positives")},
    }


def _commit() -> str | None:
    """The checkout's commit, or None for an installed package."""
    root = Path(__file__).parents[2]
    command = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=12"]
    try:
        return (
            subprocess.check_output(command, text=True).strip()
            if (root / ".git").exists()
            else None
        )
    except (OSError, subprocess.CalledProcessError):
        return None
