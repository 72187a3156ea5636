"""Trains one configuration into one folder, and goes on from wherever that was stopped."""

import json
import logging
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from safetensors.torch import save
from tqdm.auto import tqdm

from cfa_core.config import Config
from cfa_core.data.batches import Batches
from cfa_core.data.sample import Dataset, Detections, Sample
from cfa_core.data.tiling import TileImages, cut
from cfa_core.engine import run as runs
from cfa_core.engine.datasets import data_fingerprint, fit_size, load_data
from cfa_core.engine.detector import Detector, Settings
from cfa_core.engine.devices import choose_device, describe
from cfa_core.engine.evaluate import evaluate
from cfa_core.engine.learner import Learner, learning_rate
from cfa_core.engine.processes import join_team
from cfa_core.engine.run import Run
from cfa_core.engine.snapshots import Watcher
from cfa_core.errors import UserError
from cfa_core.files import replacing
from cfa_core.model.weights import read_safetensors

CHECKPOINTS, CHECKPOINT_SECONDS = 10, 180  # at least so many in a run, at most so far apart
HISTORY_ROWS = 50
LOADING_THREADS = 6  # for a GPU; a CPU has no idle core to load on
SCRATCH = ".decoded"

log = logging.getLogger("cfa")
# Told the step, the number of steps, and the detector as it is at that moment.
Observer = Callable[[int, int, Detector], None]


def train(
    config: Config,
    folder: str | Path,
    device: torch.device | str | None = None,
    progress: bool = True,
    observer: Observer | None = None,
) -> Run:
    """Train, score on the validation split and return the run. A finished run is only opened."""
    folder, dataset = Path(folder), load_data(config)
    fingerprint = data_fingerprint(config, dataset)
    with join_team(choose_device(device)) as team, _locked(folder) if team.leads else nullcontext():
        earlier = _earlier_run(folder, config, fingerprint)
        if earlier and earlier.finished:
            log.info("%s is done already", folder)
            return earlier
        team.gather(None)  # all have looked at the folder before one writes to it

        images = TileImages(folder / SCRATCH)
        fitted = fit_size(config, dataset)
        if (shrink := fitted.architecture.shrink) > 1:
            log.info("the network sees the images %d times smaller", shrink)
        tiles = cut(dataset.train, fitted.tiling)
        batches = Batches(tiles, images, fitted.recipe, config.seed, team.rank, team.size)
        detector = new_detector(fitted, dataset.classes, team.device)
        if not (folder / runs.CHECKPOINT).exists():
            detector.network.backbone.load_pretrained()
        record = runs.new_record(config, dataset, fingerprint, batches.steps)
        threads = torch.get_num_threads()
        record |= {"device": describe(team.device), "threads": threads, "processes": team.size}
        watcher = Watcher(tiles, images, batches.steps)
        learner = Learner(detector.network, config.method, config.recipe, team)
        trainer = _Trainer(folder, record, detector, learner, watcher, progress and team.leads)
        trainer.resume()
        trainer.fit(batches, observer)
        trainer.finish(dataset)
        team.gather(None)
    return Run(folder)


def new_detector(
    config: Config, classes: tuple[str, ...], device: torch.device | str | None = None
) -> Detector:
    """A detector with the seed's random weights."""
    parts = (config.architecture, config.method, config.decoding, config.pixels, config.tiling)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(config.seed)
        return Detector(Settings(classes, *parts), device)


class _Trainer:
    def __init__(
        self,
        folder: Path,
        record: dict[str, Any],
        detector: Detector,
        learner: Learner,
        watcher: Watcher,
        progress: bool,
    ) -> None:
        self.folder, self.record, self.detector = folder, record, detector
        self.learner, self.watcher, self.team = learner, watcher, learner.team
        self.hide_bars = None if progress else True  # None: hidden unless someone is watching

    def fit(self, batches: Batches, observer: Observer | None) -> None:
        start, steps = self.record["step"], batches.steps
        row_every, save_every = min(-(-steps // HISTORY_ROWS), 200), max(steps // CHECKPOINTS, 1)
        stream = batches.stream(start, LOADING_THREADS * (self.team.device.type == "cuda"))
        bar = tqdm(stream, "training", steps, initial=start, disable=self.hide_bars, smoothing=0.05)
        measures, saved_at = [], time.perf_counter()
        self.watcher.look(self.detector, start)
        for step, (images, targets) in enumerate(bar, start + 1):
            rate = learning_rate(batches.recipe, step - 1, steps)
            measures.append(self.learner.step(images, targets, rate))
            self.watcher.look(self.detector, step)
            if step % row_every == 0 or step == steps:
                bar.set_postfix(loss=self._add_row(step, rate, measures), refresh=False)
                measures.clear()
            elapsed = time.perf_counter() - saved_at
            if step % save_every == 0 or step == steps or elapsed > CHECKPOINT_SECONDS:
                saved_at += elapsed
                self._checkpoint(step, elapsed)
            if observer:
                observer(step, steps, self.detector)

    def _add_row(self, step: int, rate: float, measures: list[torch.Tensor]) -> float:
        means = self.team.total(torch.stack(measures).mean(0))
        self._require_finite(step, [means])
        row = [step, *(float(f"{value:.4g}") for value in (rate, *means.tolist()))]
        for column, value in zip(self.record["history"].values(), row, strict=True):
            column.append(value)
        return means[:3].sum().item()

    def _require_finite(self, step: int, tensors: list[torch.Tensor]) -> None:
        if not torch.stack([tensor.isfinite().all() for tensor in tensors]).all():
            saved = self.record["step"]
            kept = f"the checkpoint of step {saved} is kept in {self.folder}"
            raise UserError(
                f"the loss became NaN or infinite by step {step}; "
                f"{kept if saved else 'no checkpoint was due yet'}. A lower rate usually helps."
            )

    def _checkpoint(self, step: int, seconds: float) -> None:
        if not self.team.leads:
            return
        state = self.learner.state()
        self._require_finite(step, list(state.values()))
        self.record |= {"step": step, "seconds": round(self.record["seconds"] + seconds, 2)}
        state |= {f"hulls/{moment}": hulls for moment, hulls in self.watcher.hulls.items()}
        with replacing(self.folder / runs.CHECKPOINT) as scratch:
            scratch.write_bytes(save(state, {"record": json.dumps(self.record)}))
        runs.save_record(self.folder, self.record)

    def resume(self) -> None:
        if (self.folder / runs.CHECKPOINT).exists():
            state, metadata = read_safetensors(self.folder / runs.CHECKPOINT)
            self.learner.restore(state)
            self.record = json.loads(metadata["record"])
            moments = (key for key in state if key.startswith("hulls/"))
            self.watcher.hulls = {int(key.removeprefix("hulls/")): state[key] for key in moments}
            log.info("resuming at step %d of %d", self.record["step"], self.record["steps"])
        elif self.team.leads:
            runs.save_record(self.folder, self.record)

    def finish(self, dataset: Dataset) -> None:
        self.detector.network.eval()
        if self.team.leads:
            self.detector.save(self.folder / runs.MODEL)
            runs.save_arrays(self.folder / runs.SNAPSHOTS, vars(self.watcher.snapshots()))
        found = self._predict(dataset.val)
        if not self.team.leads:
            return
        if found:
            runs.save_detections(self.folder, found)
            self.record["scores"] = evaluate(found, dataset.val).summary()
        runs.save_record(self.folder, self.record | {"finished": True})
        (self.folder / runs.CHECKPOINT).unlink()
        shutil.rmtree(self.folder / SCRATCH, ignore_errors=True)

    def _predict(self, samples: list[Sample]) -> list[Detections]:
        """Each image is one process's, and the results come back in the samples' order."""
        team = self.team
        own = samples[team.rank :: team.size]
        bar = tqdm(self.detector.predict_all(own), "scoring", len(own), disable=self.hide_bars)
        parts = team.gather(list(bar))
        return [parts[n % team.size][n // team.size] for n in range(len(samples))]


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    if folder.is_file():
        raise UserError(f"{folder} is a file; a run needs a folder")
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise UserError(f"another process is training in {folder}") from None
    try:
        yield
    finally:
        lock.release()


def _earlier_run(folder: Path, config: Config, fingerprint: str) -> Run | None:
    """The run that the folder holds, provided that it is this one."""
    if not (folder / runs.RECORD).exists():
        for name in (runs.MODEL, runs.CHECKPOINT, runs.SNAPSHOTS, runs.DETECTIONS, SCRATCH):
            if (folder / name).exists():
                raise UserError(f"{folder / name} belongs to no run; choose another folder")
        return None
    run = Run(folder)
    theirs = runs.identity(run.config, run.record["fingerprint"])
    if differences := _differences(theirs, runs.identity(config, fingerprint)):
        raise UserError(
            f"{folder} holds a different run ({'; '.join(differences[:4])}); choose another folder"
        )
    if run.finished and not (folder / runs.MODEL).exists():
        raise UserError(f"{folder} holds a finished run without its model; choose another folder")
    return run


def _differences(theirs: dict[str, Any], ours: dict[str, Any]) -> list[str]:
    found = []
    for name, value in ours.items():
        if isinstance(value, dict) and isinstance(theirs.get(name), dict):
            found += _differences(theirs[name], value)
        elif value != theirs.get(name):
            other = f"its {name} is {theirs.get(name)!s:.40}, not {value!s:.40}"
            found.append("its data differs" if name in ("data", "fingerprint") else other)
    return found
