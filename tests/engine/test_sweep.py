import os
import signal
import subprocess
import sys
from dataclasses import replace

import psutil
import pytest

from cfa_core.config import Scenes
from cfa_core.engine import sweep
from cfa_core.engine.sweep import Store, train_all
from cfa_core.errors import UserError
from cfa_core.profiles import configure

pytestmark = pytest.mark.slow
BASE = replace(configure("smoke", steps=2), data=Scenes(train=2, val=1, size=64))


def test_failed_and_killed_runs_lose_no_others_and_finished_ones_are_only_opened(
    tmp_path, monkeypatch
):
    def killed(losses):
        os.kill(os.getpid(), 9)

    def broken(losses):
        raise ValueError("my own mistake")

    def chatty(losses):
        print("not a reply")
        return (-losses).exp()

    good, before = [BASE.switch(split=chatty), BASE, BASE], set(psutil.Process().children())
    with pytest.raises(UserError, match=r"(?s)2 of 4 runs failed.*code -9.*my own mistake"):
        train_all(
            [BASE.switch(split=killed), BASE.switch(split=broken), *good], tmp_path, workers=1
        )
    assert set(psutil.Process().children()) == before

    monkeypatch.setattr(sweep, "hire", None)
    runs = train_all(good, tmp_path)
    assert [run.config for run in runs] == good and all(run.finished for run in runs)
    assert len({run.folder for run in runs}) == 2


SWEEP = """
import signal, sys
from cfa_core.engine.sweep import train_all
from cfa_core.profiles import configure
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
train_all([configure("smoke", steps=10**6)], sys.argv[1])
"""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_its_sweep(tmp_path, ending):
    with subprocess.Popen(
        [sys.executable, "-c", SWEEP, tmp_path], stderr=subprocess.PIPE
    ) as parent:
        while parent.poll() is None and not psutil.Process(parent.pid).children():
            pass
        assert psutil.Process(parent.pid).children()
        parent.send_signal(ending)
        try:
            parent.communicate(timeout=60)  # a worker holds this pipe open for as long as it lives
        finally:
            parent.kill()
    assert parent.returncode == -ending


def test_slurm_is_one_option(tmp_path):
    pytest.importorskip("submitit")
    (run,) = train_all([BASE], tmp_path, slurm="cluster=local gpus_per_node=0 timeout_min=5")
    assert run.finished and list(tmp_path.glob(".slurm/*_result.pkl"))
    for options in ("cluster=local colour=red", "partition"):
        with pytest.raises(UserError, match="cannot use Slurm"):
            Store(tmp_path).train([replace(BASE, seed=1)], slurm=options)
