"""Trains many configurations side by side into a store, where each is found again by its key."""

import sys
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread

from filelock import FileLock, Timeout
from tqdm.auto import tqdm

from cfa_core.config import Config
from cfa_core.engine.datasets import data_fingerprint
from cfa_core.engine.run import MODEL, RECORD, Run, run_key
from cfa_core.engine.workers import PROGRESS, Worker, hire
from cfa_core.errors import UserError

Outcome = tuple[Path, str | None]  # a run's folder, and why it failed if it did
FIRST_ESTIMATE = 3  # seconds of training that it rests on


def train_all(
    configs: Iterable[Config],
    store: str | Path,
    workers: int | None = None,
    slurm: str | None = None,
) -> list[Run]:
    """The finished run of each configuration. Only what `store` lacks is trained, or resumed.

    `workers` runs train at a time: by default one on each GPU, or else on each core. With `slurm`,
    such as "slurm_partition=gpu timeout_min=600", each is a job. A run that fails does not stop
    the others; a `UserError` names it at the end.
    """
    return Store(store).train(configs, workers, slurm)


class Store:
    """A folder of runs. It reads each data set once, so make a new one after changing the data."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser().resolve()
        self._fingerprints: dict[object, str] = {}

    def place(self, config: Config) -> Path:
        data = config.data, config.classes, config.pixels, config.holdout
        if data not in self._fingerprints:
            self._fingerprints[data] = data_fingerprint(config)
        return self.folder / run_key(config, self._fingerprints[data])

    def find(self, config: Config) -> Run | None:
        """The configuration's run, if it is finished."""
        folder = self.place(config)
        if not ((folder / RECORD).exists() and (folder / MODEL).exists()):
            return None
        run = Run(folder)
        run.config = config  # the same run, but the data may have moved, and functions are alive
        return run if run.finished else None

    def train(
        self, configs: Iterable[Config], workers: int | None = None, slurm: str | None = None
    ) -> list[Run]:
        configs = list(configs)
        if self._missing(configs):
            self.folder.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.folder / ".lock")
            try:
                lock.acquire(timeout=0)
            except Timeout:
                _say("Waiting for another process that is training into the same folder")
                lock.acquire()
            try:
                if jobs := self._missing(configs):
                    _train(jobs, hire(len(jobs), workers, slurm, self.folder))
            finally:
                lock.release()
        return [self.find(config) or Run(self.place(config)) for config in configs]

    def _missing(self, configs: list[Config]) -> dict[Path, Config]:
        return {self.place(config): config for config in configs if not self.find(config)}


def _train(jobs: dict[Path, Config], workers: list[Worker]) -> None:
    waiting, outcomes = deque(jobs.items()), SimpleQueue[Outcome]()

    def keep_busy(worker: Worker) -> None:
        with suppress(IndexError):
            while True:
                folder, config = waiting.popleft()
                try:
                    outcomes.put((folder, worker.train(config, folder)))
                except Exception as error:
                    outcomes.put((folder, f"{type(error).__name__}: {error}"))

    for folder in jobs:
        (folder / PROGRESS).unlink(missing_ok=True)
    _say(f"Training {len(jobs)} run{'s' * (len(jobs) > 1)}, {len(workers)} at a time")
    try:
        for worker in workers:
            Thread(target=keep_busy, args=[worker], daemon=True).start()
        ended = _watch(list(jobs), outcomes)
    finally:
        waiting.clear()
        for worker in workers:
            worker.stop()

    causes: dict[str, list[str]] = {}
    for folder, failure in ended.items():
        if failure:
            causes.setdefault(failure, []).append(folder.name)
    if causes:
        lines = (f"  {', '.join(names)}: {cause}" for cause, names in causes.items())
        head = f"{sum(map(len, causes.values()))} of {len(jobs)} runs failed; the rest are kept"
        raise UserError("\n".join([f"{head}, and the same command tries these again", *lines]))


def _watch(folders: list[Path], outcomes: SimpleQueue[Outcome]) -> dict[Path, str | None]:
    """Tell how far the runs are and how long they will take, until every one has ended."""
    ended: dict[Path, str | None] = {}
    began, estimated = 0.0, False
    form = "{percentage:3.0f}%|{bar}| {elapsed} {desc}"
    with tqdm(total=len(folders), bar_format=form, disable=None, leave=False) as bar:
        while len(ended) < len(folders):
            try:
                folder, failure = outcomes.get(timeout=1)
                ended[folder] = failure
                news = f"failed: {failure}" if failure else repr(Run(folder))
                news = f"[{len(ended)}/{len(folders)}] {folder.name} {news}"
            except Empty:
                news = ""
            shares = [_progress(folder) for folder in folders]
            done = sum(
                1 if f in ended else now for f, (_, now) in zip(folders, shares, strict=True)
            )
            gained = sum(now - first for first, now in shares)  # a resumed run starts part-way
            began = began or (time.monotonic() if gained else 0.0)
            spent, left = time.monotonic() - began, ""
            if began and gained and spent >= FIRST_ESTIMATE and len(ended) < len(folders):
                left = f"about {_duration(spent / gained * (len(folders) - done))} left"
                news = f"{news}, {left}" if news else "" if estimated else f"Estimate: {left}"
                estimated = True
            bar.n = done
            bar.set_description_str(left)
            if news:
                _say(news)
    return ended


def _progress(folder: Path) -> tuple[float, float]:
    """The share of a run that was done when its worker took it up, and the share done now."""
    try:
        first, now = map(float, (folder / PROGRESS).read_text().split())
    except (OSError, ValueError):
        return 0.0, 0.0
    return first, now


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def _say(text: str) -> None:
    tqdm.write(text, file=sys.stderr)
