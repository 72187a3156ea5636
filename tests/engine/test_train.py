"""Training learns, survives being stopped, and never damages what is there."""

import errno
import json
import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from filelock import FileLock
from safetensors.torch import load_file

from cfa_core.config import Scenes, Tiling
from cfa_core.data.sample import Dataset
from cfa_core.data.scenes import draw_scene
from cfa_core.engine.datasets import fit_size, hold_out, load_data
from cfa_core.engine.detector import Detector
from cfa_core.engine.learner import InParts, Learner, learning_rate
from cfa_core.engine.processes import Team
from cfa_core.engine.run import Run
from cfa_core.engine.train import new_detector, train
from cfa_core.errors import UserError
from cfa_core.method import cfa_loss
from cfa_core.overrides import override
from cfa_core.profiles import PRESETS, RECIPES, configure
from cfa_core.records import Targets
from oracles import random_boxes
from toys import toy_config, toy_folder


class Stop(Exception):
    pass


def stop_at(last):
    def observer(step, steps, detector):
        if step == last:
            raise Stop

    return observer


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


def learner_for(config, device="cpu"):
    network = new_detector(config, ("a", "b", "c"), device).network
    return Learner(network, config.method, config.recipe, Team(torch.device(device)))


def test_a_detector_learns_one_image_by_heart(device):
    config, scene = toy_config(), draw_scene(Scenes(size=96), "train", 0)
    learner = learner_for(config, device)
    batch = torch.tensor(scene.image[None]), Targets.of([scene.boxes], [scene.labels])
    losses = [learner.step(*batch, 3e-3)[:3].sum().item() for _ in range(80)]
    assert losses[-1] < losses[0] / 3


@pytest.mark.parametrize("counts", [(0,), (2000,), (0, 2000)])
def test_tiles_with_no_object_and_with_thousands_train(counts, device):
    rng, learner = np.random.default_rng(0), learner_for(toy_config(), device)
    boxes = [random_boxes(rng, count, 256, (3, 10)) for count in counts]
    targets = Targets.of(boxes, [rng.integers(3, size=count) for count in counts])
    images = torch.tensor(rng.integers(256, size=(len(counts), 256, 256, 3), dtype=np.uint8))
    assert learner.step(images, targets, 1e-3).isfinite().all()
    assert all(p.grad is not None and p.isfinite().all() for p in learner.trained)


@pytest.mark.parametrize("preset", PRESETS)
def test_network_and_loss_never_ask_for_a_tensors_value(preset):
    """Meta tensors have no values, so whatever would make a GPU wait raises here."""
    network = new_detector(toy_config(), ("a",), "cpu").network.train().to("meta")
    targets = Targets(torch.zeros(2, 7, 4, 2), torch.zeros(2, 7).long(), torch.zeros(2, 2).long())
    prediction = network(torch.zeros(2, 64, 64, 3, device="meta"))
    cfa_loss(prediction, targets.to("meta"), PRESETS[preset]).total.backward()
    assert all(p.grad.is_meta for p in network.parameters())


def test_a_batch_taken_in_parts_has_the_same_gradient():
    config = override(toy_config(), "architecture.freeze=early+norms")
    network = new_detector(config, ("a", "b", "c"), "cpu").network.train()
    scenes = [draw_scene(Scenes(size=96), "train", n) for n in range(3)]
    images = torch.tensor(np.stack([scene.image for scene in scenes]))
    targets = Targets.of([scene.boxes for scene in scenes], [scene.labels for scene in scenes])
    trained, calls = [p for p in network.parameters() if p.requires_grad], []
    network.register_forward_pre_hook(lambda _, inputs: calls.append(len(inputs[0])))
    whole, in_parts = (
        torch.autograd.grad(cfa_loss(model(images), targets, config.method).total, trained)
        for model in (network, InParts(network, pixels=2 * 96**2))
    )
    assert calls[:3] == [3, 2, 1]
    torch.testing.assert_close(in_parts, whole)


def test_points_stay_in_float32_under_half_precision():
    network = new_detector(toy_config(), ("a",), "cpu").network
    with torch.autocast("cpu", torch.bfloat16):
        prediction = network(torch.zeros(1, 64, 64, 3))
    assert prediction.logits.dtype == prediction.points(2).dtype == torch.float32


def test_the_papers_schedule():
    rates = [learning_rate(RECIPES["paper"], step, 40_000) for step in (0, 23_999, 24_000, 39_000)]
    assert rates == pytest.approx([0.008 / 3, 0.008, 0.0008, 0.000008], rel=0.01)


@pytest.mark.parametrize("optimizer", ["sgd", "adamw", "muon"])
def test_a_resumed_run_ends_with_the_same_weights(optimizer, tmp_path):
    config = toy_config(20, optimizer=optimizer)
    whole = train(config, tmp_path / "whole", "cpu")
    with pytest.raises(Stop):
        train(config, tmp_path / "broken", "cpu", observer=stop_at(7))
    assert Run(tmp_path / "broken").record["step"] == 6
    resumed = train(config, tmp_path / "broken", "cpu")
    assert (
        contents(whole.folder)["model.safetensors"] == contents(resumed.folder)["model.safetensors"]
    )
    assert resumed.history == whole.history and resumed.scores == whole.scores
    assert np.array_equal(resumed.snapshots.hulls, whole.snapshots.hulls)


KILLED_IN_MID_WRITE = """
import os, signal, sys
from pathlib import Path
from cfa_core.engine.train import train
from toys import toy_config

def write_half(path, content, write=Path.write_bytes, calls=[]):
    calls.append(path)
    write(path, content[: len(content) // 2] if len(calls) == 4 else content)
    if len(calls) == 4:
        os.kill(os.getpid(), signal.SIGKILL)

Path.write_bytes = write_half
train(toy_config(), sys.argv[1], "cpu")
"""


@pytest.mark.slow
def test_a_run_killed_in_mid_checkpoint_resumes(tmp_path):
    command = [sys.executable, "-c", KILLED_IN_MID_WRITE, tmp_path / "killed"]
    assert subprocess.run(command, cwd=Path(__file__).parents[1]).returncode == -signal.SIGKILL
    assert Run(tmp_path / "killed").record["step"] == 3
    resumed, whole = (train(toy_config(), tmp_path / name, "cpu") for name in ("killed", "whole"))
    assert contents(resumed.folder).keys() == contents(whole.folder).keys()
    assert (
        contents(resumed.folder)["model.safetensors"] == contents(whole.folder)["model.safetensors"]
    )


def test_a_non_finite_loss_stops_the_run_and_keeps_the_last_checkpoint(tmp_path):
    def poison(step, steps, detector):
        if step == 5:
            detector.network.head.generate_out.bias.data[0] = torch.nan

    with pytest.raises(UserError, match=r"NaN.* step 6.* step 4 is kept"):
        train(toy_config(20), tmp_path, observer=poison)
    assert all(
        value.isfinite().all() for value in load_file(tmp_path / "checkpoint.safetensors").values()
    )
    assert train(toy_config(20), tmp_path).finished


def test_a_full_disk_names_the_file_and_damages_nothing(tmp_path, monkeypatch):
    with pytest.raises(Stop):
        train(toy_config(), tmp_path, observer=stop_at(3))
    before = contents(tmp_path)

    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left.*checkpoint\.safetensors"):
        train(toy_config(), tmp_path)
    assert contents(tmp_path) == before


def test_a_finished_run_is_opened_and_a_different_one_refused(tmp_path):
    data = toy_folder(tmp_path / "data")
    config, out = toy_config(2, str(data)), tmp_path / "run"
    train(config, out)
    before = contents(out)
    moved = replace(config, data=str(data.rename(tmp_path / "moved")))
    assert train(moved, out, observer=stop_at(1)).finished
    with pytest.raises(UserError, match=r"different run \(its gamma is 0.75, not 0.5\)"):
        train(moved.switch(gamma=0.5), out)
    next((tmp_path / "moved/train/labelTxt").iterdir()).write_text("0 0 9 0 9 9 0 9 car 0\n")
    with pytest.raises(UserError, match="data differs"):
        train(moved, out)
    assert contents(out) == before


def test_a_users_model_and_a_busy_folder_are_left_alone(tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(UserError, match="another process"):
        train(toy_config(), tmp_path)
    (tmp_path / "model.safetensors").write_text("mine")
    with pytest.raises(UserError, match="belongs to no run"):
        train(toy_config(), tmp_path)
    assert contents(tmp_path) == {"model.safetensors": b"mine"}


def test_a_run_opens_whole(tmp_path):
    config = toy_config().switch(split=lambda losses: torch.exp(-losses))
    run = train(replace(config, decoding=replace(config.decoding, score=0.001)), tmp_path)
    assert run.config.method == config.method and "torch.exp" in run.config.method.split.source
    assert run.snapshots.steps[[0, -1]].tolist() == [0, 10] and run.history["step"][-1] == 10
    for stored, fresh in zip(
        run.detections, run.detector.predict_all(run.dataset.val), strict=True
    ):
        assert len(stored) and stored.name == fresh.name
        assert np.array_equal(stored.boxes, fresh.boxes) and np.array_equal(
            stored.scores, fresh.scores
        )
    (tmp_path / "run.json").write_text(json.dumps(run.record | {"format_version": 99}))
    with pytest.raises(UserError, match="later release"):
        Run(tmp_path)


def test_held_out_images_are_not_trained_on():
    whole = load_data(toy_config(data=Scenes(train=20, val=1, size=64)))
    parts = hold_out(whole, 0.2)
    assert len(parts.val) == 4 and not set(parts.val) & set(parts.train)
    assert set(parts.val) | set(parts.train) == set(whole.train)


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["corrected", "paper"])
def test_two_processes_learn_as_one_even_when_one_has_no_object(preset, tmp_path):
    data = toy_folder(tmp_path / "data", Scenes(train=2, val=3, size=96))
    next((data / "train/labelTxt").iterdir()).write_text("")
    # Plain SGD on whole tiles, so that the weights show the gradient and one process gets nothing.
    settings = ["recipe.optimizer=sgd", "recipe.batch=2", "recipe.crop=None", "recipe.rate=0.1"]
    settings += ["recipe.clip=1e9", "recipe.scales=(0.6,1.4)", "decoding.score=0.001"]
    options = [
        "--profile",
        "smoke",
        "--preset",
        preset,
        "--data",
        data,
        "--steps",
        "2",
        "--device",
        "cpu",
    ]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = ["-m", "cfa_core", "train", "--out", tmp_path / "two", *options, "--set", *settings]
    subprocess.run([*torchrun, *command], check=True, timeout=300)
    two = Run(tmp_path / "two")
    one = train(two.config, tmp_path / "one", "cpu")

    assert two.record["processes"] == 2
    start = new_detector(one.config, one.dataset.classes, "cpu").network.named_parameters()
    alone, shared = (load_file(run.folder / "model.safetensors") for run in (one, two))
    for name, first in start:
        moved = (alone[name] - first).norm()
        assert (shared[name] - alone[name]).norm() <= 1e-3 * moved + 1e-7, name
    assert [found.name for found in two.detections] == [sample.name for sample in one.dataset.val]
    assert two.history["positives"] == one.history["positives"]


@pytest.mark.parametrize(("length", "shrink"), [(8, 1), (79, 1), (81, 2), (300, 4), (3000, 8)])
def test_large_objects_are_shrunk_to_under_80_pixels(length, shrink):
    scene = draw_scene(Scenes(), "train", 0)
    boxes = np.tile([[0, 0], [length, 0], [length, 5], [0, 5]], (len(scene), 1, 1))
    data = Dataset(scene.classes, [replace(scene, boxes=boxes)], [])
    own, plain = configure("laptop", recipe="own"), configure("laptop")
    fitted = fit_size(own, data)
    assert (fitted.architecture.shrink, fitted.recipe.crop) == (shrink, 128 * shrink)
    assert fitted.tiling.overlap == 200 * shrink
    assert fit_size(plain, data) == plain
    chosen = fit_size(override(own, "architecture.shrink=2", "tiling.size=600"), data)
    assert (chosen.architecture.shrink, chosen.tiling) == (2, Tiling(600))


def test_a_shrinking_network_sees_an_enlarged_image_as_the_original():
    scene, config = draw_scene(Scenes(size=100), "val", 0), toy_config()
    usual = new_detector(config, scene.classes, "cpu")(scene.image)
    shrinking = new_detector(override(config, "architecture.shrink=4"), scene.classes, "cpu")
    seen = shrinking(draw_scene(Scenes(size=100, zoom=4), "val", 0).image)
    torch.testing.assert_close(seen.logits, usual.logits)
    torch.testing.assert_close(seen.points(2), 4 * usual.points(2))


def test_the_fitted_size_is_stored_with_the_model_and_the_run_is_found_again(tmp_path):
    config = toy_config(2, Scenes(train=2, val=1, size=96, zoom=6), fit_size=True)
    run = train(config, tmp_path / "run")
    stored, fitted = Detector.load(run.folder).settings, fit_size(config, run.dataset)
    assert stored.architecture.shrink > 1
    assert (stored.architecture, stored.tiling) == (fitted.architecture, fitted.tiling)
    assert train(config, tmp_path / "run").config == config
