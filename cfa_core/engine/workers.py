"""The places where a sweep's runs train: lasting processes on this machine, or jobs on Slurm."""

import os
import pickle
import shlex
import shutil
import subprocess
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Any, Protocol

import cloudpickle
from loky import cpu_count

from cfa_core.config import Config
from cfa_core.errors import UserError

PROGRESS, TRACEBACK = ".progress", "traceback.txt"
SLURM = {"cluster": "slurm", "gpus_per_node": 1, "cpus_per_task": 8, "timeout_min": 24 * 60}


class Worker(Protocol):
    def train(self, config: Config, folder: Path) -> str | None:
        """Wait until the run has ended, and say why it failed if it did."""

    def stop(self) -> None: ...


def hire(runs: int, count: int | None, slurm: str | None, store: Path) -> list[Worker]:
    """Workers for so many runs, which share this machine's cores and GPUs evenly, or a cluster."""
    if count is not None and count < 1:
        raise UserError(f"workers must be at least 1, got {count}")
    if slurm is not None:
        return [_Job(slurm, store / ".slurm") for _ in range(min(runs, count or runs))]
    gpus, cores = _gpus(), cpu_count()
    count = min(runs, count or len(gpus) or cores)
    threads = thread_limit(cores // count)
    places = [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in gpus] or [{}]
    return [_Process(threads | places[n % len(places)]) for n in range(count)]


def thread_limit(threads: int) -> dict[str, str]:
    """The environment that holds a process to so many threads, unless the user has set a limit."""
    return {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS") or str(max(threads, 1))}


def _gpus() -> list[str]:
    if not shutil.which("nvidia-smi"):  # asking torch costs its import
        return []
    import torch

    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else [str(n) for n in range(count)]


class _Task:
    """One run, as either kind of worker carries it out."""

    def __init__(self, config: Config, folder: Path) -> None:
        self.config, self.folder = config, folder
        self.first, self.told = 0.0, 0.0

    def __call__(self) -> str | None:
        from cfa_core.engine.train import train

        try:
            train(self.config, self.folder, progress=False, observer=self._tell)
        except UserError as error:
            return str(error)
        except Exception as error:
            with suppress(OSError):
                (self.folder / TRACEBACK).write_text(traceback.format_exc())
            return f"{type(error).__name__}: {error} (see {TRACEBACK} in the run's folder)"
        (self.folder / TRACEBACK).unlink(missing_ok=True)
        return None

    def _tell(self, step: int, steps: int, _: object) -> None:
        self.first = self.first or step / steps
        if step == steps or time.time() > self.told + 0.5:
            self.told, scratch = time.time(), self.folder / f"{PROGRESS}.new"
            scratch.write_text(f"{self.first} {step / steps}")
            scratch.replace(self.folder / PROGRESS)

    def checkpoint(self) -> Any:
        """What submitit queues again when a job is pre-empted or out of time: training resumes."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


class _Process:
    """Trains one run after another, so that torch is imported and the data is read only once."""

    def __init__(self, environment: dict[str, str]) -> None:
        self.environment = os.environ | environment | {"PYTHONPATH": os.pathsep.join(sys.path)}
        self.process: Any = None
        self.stopped, self.lock = False, Lock()

    def train(self, config: Config, folder: Path) -> str | None:
        task = cloudpickle.dumps(_Task(config, folder))
        with self.lock:
            if self.stopped:
                return "stopped"
            self.process = self.process or subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=self.environment,
                start_new_session=True,  # Ctrl-C is for the sweep, which then stops its workers
            )
            process: Any = self.process
        try:
            pickle.dump(task, process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (EOFError, OSError):
            code = process.wait()
            self._end()
            return f"its process ended with code {code}" + " (out of memory?)" * (code == -9)

    def stop(self) -> None:
        self.stopped = True
        self._end()

    def _end(self) -> None:
        with self.lock, suppress(BrokenPipeError):
            process, self.process = self.process, None
            if process:
                with process:  # closes the pipes and waits
                    process.kill()


def serve() -> None:
    """A worker process. It ends when its input does, so it cannot outlive even a killed sweep."""
    replies, tasks = os.fdopen(os.dup(1), "wb", buffering=0), SimpleQueue[bytes]()
    os.dup2(2, 1)  # what a user's function prints is no reply

    def listen() -> None:
        try:
            while True:
                tasks.put(pickle.load(requests))
        finally:
            os._exit(0)

    requests = os.fdopen(os.dup(0), "rb")
    Thread(target=listen, daemon=True).start()
    while True:
        pickle.dump(pickle.loads(tasks.get())(), replies)


class _Job:
    """Sends each run to the cluster. `options` are submitit's, as "name=value name=value"."""

    def __init__(self, options: str, logs: Path) -> None:
        try:
            import submitit
        except ImportError:
            raise UserError("Slurm needs submitit: pip install submitit") from None
        try:
            given = dict(word.split("=", 1) for word in shlex.split(options))
            chosen = SLURM | {k: int(v) if v.isdecimal() else v for k, v in given.items()}
            self.executor = submitit.AutoExecutor(logs, cluster=str(chosen.pop("cluster")))
            self.executor.update_parameters(**chosen)
        except (AssertionError, NameError, RuntimeError, ValueError) as error:
            raise UserError(f"cannot use Slurm with options {options!r}: {error}") from error
        self.job: Any = None

    def train(self, config: Config, folder: Path) -> str | None:
        self.job = self.executor.submit(_Task(config, folder))
        return self.job.result()

    def stop(self) -> None:
        if self.job and not self.job.done():
            self.job.cancel(check=False)
