import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from cfa_core.data.dataset import load_dataset
from cfa_core.data.results import read_detections
from cfa_core.data.sample import Detections, Sample
from cfa_core.engine.evaluate import error_analysis, evaluate
from cfa_core.errors import UserError
from label_files import upright

A, B, FAR = (0, 0, 10, 10), (12, 0, 10, 10), (90, 90, 10, 10)


def fields(rows, labels, name="a", classes=("ship", "plane")):
    boxes = np.reshape([upright(*row) for row in rows], (-1, 4, 2))
    labels = np.zeros(len(rows), int) if labels is None else np.array(labels)
    return {"name": name, "boxes": boxes, "labels": labels, "classes": classes}


def truth(*rows, labels=None, difficult=(), **more):
    return Sample(difficult=np.isin(range(len(rows)), difficult), **fields(rows, labels, **more))


def found(*rows, labels=None, scores=None, **more):
    scores = np.linspace(0.9, 0.5, len(rows)) if scores is None else np.array(scores)
    return Detections(scores=scores, **fields(rows, labels, **more))


@pytest.mark.parametrize(("rule", "ap"), [("voc07", (6 + 5 * 2 / 3) / 11), ("all-points", 5 / 6)])
def test_hit_duplicate_hit_by_hand(rule, ap):
    scores = evaluate([found(A, A, B)], [truth(A, B)], rule)
    assert scores.mAP == pytest.approx(ap)
    np.testing.assert_allclose(scores.curves["ship"], [[0.5, 0.5, 1], [1, 0.5, 2 / 3]])


def test_a_match_needs_more_than_half():
    assert evaluate([found((0, 0, 10, 5))], [truth(A)]).mAP == 0
    scores = evaluate([found((0, 0, 10, 7.2))], [truth(A)])
    assert (scores.mAP, scores.AP75, scores.AP50_95) == (1, 0, 0.5)


def test_difficult_objects_count_neither_way():
    scores = evaluate([found(B, B, A)], [truth(A, B, FAR, difficult=[1, 2])])
    assert (scores.mAP, scores.objects["ship"], scores.coco["AR300"]) == (1, 1, 1)


def test_detections_on_a_background_image_are_false():
    detections = [found(A, scores=[0.5]), found(A, name="b")]
    assert evaluate(detections, [truth(A), truth(name="b")]).mAP == 0.5


def test_classes_go_by_name_and_those_without_objects_stay_out_of_the_mean():
    detections = [found(A, B, labels=[1, 0], classes=("bus", "Ship"))]
    summary = json.loads(json.dumps(evaluate(detections, [truth(A)]).summary(), allow_nan=False))
    assert (summary["mAP"], summary["AP"]) == (1, {"ship": 1, "plane": None, "bus": None})
    assert "having no objects: plane, bus" in summary["protocol"]


@pytest.mark.parametrize("detections", [[], [found()]])
def test_no_detections_score_zero(detections):
    summary = evaluate(detections, [truth(A)]).summary()
    assert (summary["AP"]["ship"], summary["coco"]["AP"]) == (0, 0)


def test_an_unknown_image_or_rule_is_an_error():
    with pytest.raises(UserError, match="detections on b"):
        evaluate([found(A, name="b")], [truth(A)])
    with pytest.raises(UserError, match="choose from"):
        evaluate([], [truth(A)], "voc12")


def test_coco_metrics_equal_pycocotools_on_crowded_upright_boxes():
    rng = np.random.default_rng(0)
    samples, detections, objects, results = [], [], [], []
    for image, count in enumerate([30, 250]):  # the second has more detections than the cap
        rows = np.c_[rng.uniform(0, 60, (count, 2)), rng.uniform(15, 25, (count, 2))]
        labels, scores = (rng.random(count) < 0.2).astype(int), rng.random(2 * count)
        guesses, kinds = (
            np.tile(rows, (2, 1)) + rng.normal(0, 1.5, (2 * count, 4)),
            np.tile(labels, 2),
        )
        samples.append(truth(*rows, labels=labels, name=str(image)))
        detections.append(found(*guesses, labels=kinds, scores=scores, name=str(image)))
        for row, label in zip(rows.tolist(), labels.tolist(), strict=True):
            extra = {"id": len(objects) + 1, "iscrowd": 0, "area": 1}
            objects.append({"image_id": image, "category_id": label, "bbox": row} | extra)
        for row, label, score in zip(guesses.tolist(), kinds.tolist(), scores, strict=True):
            results.append({"image_id": image, "category_id": label, "bbox": row, "score": score})
    coco, ids = COCO(), [{"id": 0}, {"id": 1}]
    coco.dataset = {"info": {}, "images": ids, "categories": ids, "annotations": objects}
    coco.createIndex()
    oracle = COCOeval(coco, coco.loadRes(results), "bbox")
    oracle.params.maxDets, oracle.params.areaRng = [300], [[0, 1e9]]
    oracle.evaluate()
    oracle.accumulate()
    precision, recall = oracle.eval["precision"], oracle.eval["recall"]
    expected = {"AP": precision.mean(), "AP75": precision[5].mean(), "AR300": recall.mean()}
    assert evaluate(detections, samples).coco == pytest.approx(expected, abs=1e-9)


def test_every_class_of_dota_val_has_the_devkits_score(shared_data):
    folder = shared_data / "dota-val"
    samples = load_dataset(folder, images=False).train
    detections = read_detections(folder / "detections", samples)
    devkit = json.loads((folder / "devkit_scores.json").read_text())
    assert pytest.approx(devkit["voc07"]["AP"], abs=1e-9) == evaluate(detections, samples).AP
    # The devkit's unstable sort of equal scores moves all-points AP by up to 4e-6.
    all_points = evaluate(detections, samples, "all-points").AP
    assert all_points == pytest.approx(devkit["all_points"]["AP"], abs=1e-5)


def test_each_kind_of_mistake_is_counted():
    rows = A, A, B, (12, 6, 10, 10), (50, 50, 9, 9), FAR
    detections = found(*rows, labels=[0, 0, 1, 0, 0, 0], scores=[0.9, 0.8, 0.7, 0.6, 0.5, 0.1])
    analysis = error_analysis([detections], [truth(A, B, FAR)])
    mistakes = dict.fromkeys(["duplicate", "wrong-class", "misplaced", "background"], 1)
    assert analysis.counts == {"found": 1, "missed": 2} | mistakes
    assert analysis.found.tolist() == [True, False, False]
    assert (analysis.size.tolist(), analysis.density.tolist()) == ([10, 10, 10], [1, 1, 0])
