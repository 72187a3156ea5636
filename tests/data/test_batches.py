"""Augmentation moves pixels and boxes together, and a batch depends on its step alone."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from cfa_core.config import Recipe, Tiling
from cfa_core.data.batches import Batches
from cfa_core.data.sample import Sample
from cfa_core.data.tiling import TileImages, cut
from cfa_core.errors import UserError
from oracles import box

RECIPES = {
    "paper": Recipe(batch=6),
    "quarter turns": Recipe(batch=6, turns="quarter", scales=(1, 1)),
    "crops": Recipe(batch=6, turns="any", crop=128, focus=0.5),
}


def sample(name, corners, labels=(0,)):
    image = np.zeros((96, 120, 3), np.uint8)
    for polygon in corners:
        cv2.fillPoly(
            image, [((polygon - 0.5) * 256).round().astype(int)], (255, 0, 0), cv2.LINE_AA, 8
        )
    labels = np.array(labels, np.int64)
    return Sample(
        name=name,
        boxes=corners,
        labels=labels,
        classes=("a", "b"),
        source=image,
        difficult=labels < 0,
    )


def batches(recipe, samples, tmp_path, **share):
    samples = samples * 6 if len(samples) == 1 else samples
    return Batches(cut(samples, Tiling()), TileImages(tmp_path), recipe, seed=0, **share)


@pytest.mark.parametrize("name", RECIPES)
def test_boxes_stay_on_their_pixels(name, tmp_path):
    images, targets = batches(
        RECIPES[name], [sample("a", box(50, 40, 40, 10, 30)[None])], tmp_path
    )[3]
    for image, (corners,) in zip(images.numpy(), targets.boxes.numpy(), strict=True):
        redness = (image[..., 0] * (image[..., 1] == 0)).astype(float)
        y, x = np.indices(redness.shape).reshape(2, -1) + 0.5
        centre = np.average([x, y], axis=1, weights=redness.ravel())
        assert centre == pytest.approx(corners.mean(0), abs=0.15)
        direction = np.linalg.eigh(np.cov([x, y], aweights=redness.ravel()))[1][:, 1]
        assert abs(direction @ np.linalg.eigh(np.cov(corners.T))[1][:, 1]) > 0.999


def test_the_papers_scales_give_images_their_own_extents(tmp_path):
    images, targets = batches(RECIPES["paper"], [sample("a", box(50, 40, 9, 9)[None])], tmp_path)[0]
    assert targets.extents.amax(0).tolist() == [images.shape[2], images.shape[1]]
    assert len(targets.extents.unique(dim=0)) > 1 and not (targets.extents % 32).any()


def test_an_epoch_shows_each_tile_once_and_the_paper_skips_empty_ones(tmp_path):
    samples = [sample(str(n), np.stack([box(50, 40, 9, 9)] * n), [0] * n) for n in range(1, 7)]
    samples.append(sample("empty", np.zeros((0, 4, 2)), ()))
    stream = batches(replace(RECIPES["paper"], batch=3, epochs=1), samples, tmp_path).stream(0)
    assert sorted(n for _, targets in stream for n in targets.real.sum(1).tolist()) == [
        1,
        2,
        3,
        4,
        5,
        6,
    ]


def test_processes_and_threads_see_the_same_batches(tmp_path):
    samples, recipe = [sample("a", box(50, 40, 9, 9)[None])], replace(RECIPES["paper"], steps=4)
    whole = batches(recipe, samples, tmp_path)
    assert torch.equal(
        batches(recipe, samples, tmp_path, rank=1, processes=2)[2][0], whole[2][0][1::2]
    )
    for step, (images, _) in zip((1, 2, 3), whole.stream(1, ahead=2), strict=True):
        assert torch.equal(images, whole[step][0])


def test_data_without_any_object_is_refused(tmp_path):
    with pytest.raises(UserError, match="no objects"):
        batches(RECIPES["crops"], [sample("empty", np.zeros((0, 4, 2)), ())], tmp_path)
