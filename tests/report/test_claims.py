from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cfa_core.data.classes import DOTA_CLASSES
from cfa_core.profiles import configure
from cfa_core.report import Experiment, ablations, paper
from cfa_core.report.claims import claims, difference, verdict
from cfa_core.report.study import Study, stored_studies
from stored_runs import store_run, store_table3

QUICK = configure("quick")


def judged(base, runs):
    return {claim.id: claim for claim in claims(Study(base, runs))}


@given(st.lists(st.tuples(st.integers(0, 100), st.integers(0, 100)), min_size=3, max_size=8))
def test_interval_and_verdict_agree_with_scipys_paired_t_test(pairs):
    ours, control = zip(*pairs, strict=True)
    gain = difference(dict(enumerate(ours)), dict(enumerate(control)))
    if len({a - b for a, b in pairs}) == 1:
        assert gain.margin == 0
        return
    test = stats.ttest_rel(ours, control)
    interval = gain.mean - gain.margin, gain.mean + gain.margin
    assert interval == pytest.approx(tuple(test.confidence_interval(0.95)), abs=1e-9)
    side = "reproduced" if test.statistic > 0 else "contradicted"
    assert verdict(gain) == (side if test.pvalue < 0.05 else "unresolved")


@pytest.mark.parametrize(
    ("ours", "control", "expected"),
    [
        ({0: 11, 1: 51.1, 2: 91}, {2: 90, 1: 50, 0: 10}, "reproduced"),
        ({0: 10, 1: 50, 2: 90}, {0: 11, 1: 51.1, 2: 91}, "contradicted"),
        ({0: 1, 1: 2, 2: 3}, {0: 1, 1: 2, 2: 3}, "unresolved"),
        ({0: 90, 1: 90.1, 2: 90}, {0: 10, 1: 10, 7: 10}, "unresolved"),
        ({0: 90, 1: 90.1, 2: float("nan")}, {0: 10, 1: 10, 2: 10}, "unresolved"),
        ({0: 90}, {1: 10}, "not run"),
    ],
)
def test_only_seeds_that_both_sides_have_count(ours, control, expected):
    assert verdict(difference(ours, control)) == expected


def test_without_runs_nothing_is_claimed():
    assert {(claim.verdict, claim.ours) for claim in judged(QUICK, []).values()} == {
        ("not run", None)
    }


def test_each_step_is_judged_against_its_own_control(tmp_path):
    found = judged(QUICK, store_table3(tmp_path, QUICK))
    steps = {"ciou": 2, "hull-generation": -1, "splitting": 9, "anti-aliasing": 0, "total": 10}
    steps |= {"splitting-vs-tuned": 1, "adaptation-vs-tuned": 1, "tuned-hulls": 7}
    for name, gain in steps.items():
        claim = found[f"table3-{name}"]
        assert claim.ours.mean == pytest.approx(gain, abs=0.25)
        assert claim.ours_AP50_95.mean == pytest.approx(gain / 2, abs=0.25)
        assert (
            claim.verdict == ("unresolved", "reproduced", "contradicted")[(gain > 0) - (gain < 0)]
        )
    assert [found[f"table3-{name}"].paper for name in steps][:5] == [0.95, 1.88, 1.52, 0.43, 4.78]
    assert found["fig8-threshold"].verdict == "contradicted"
    assert "matches by IoU" in found["fig8-threshold"].note


def test_further_seeds_of_the_best_threshold_do_not_change_the_choice(tmp_path):
    runs = [
        store_run(tmp_path, replace(ablations.point(QUICK, "threshold", value), seed=seed), mAP)
        for value, seed, mAP in [(0.2, 0, 50), (0.4, 0, 60), (0.5, 0, 61), (0.5, 1, 10)]
    ]
    assert Study(QUICK, runs).best_threshold == 0.5
    assert Study(QUICK, runs[:1]).best_threshold is None


@pytest.mark.parametrize(
    ("rival", "expected"), [((1, 1, 1), "reproduced"), ((0, 0, 70), "unresolved")]
)
def test_an_optimum_has_to_beat_every_other_point(tmp_path, rival, expected):
    runs = [
        store_run(tmp_path, replace(ablations.point(QUICK, "top_i", size), seed=seed), mAP)
        for size, by_seed in {6: (60, 61, 62), 3: (59, 60.1, 61), 12: rival}.items()
        for seed, mAP in enumerate(by_seed)
    ]
    assert judged(QUICK, runs)["fig8-top_i"].verdict == expected


@pytest.mark.parametrize(("seconds", "expected"), [(1.02, "reproduced"), (1.2, "contradicted")])
def test_cost_is_negligible_below_the_papers_overhead(tmp_path, seconds, expected):
    runs = [
        store_run(tmp_path, replace(ablations.row(QUICK, row), seed=seed), 1, measures=measures)
        for seed in range(3)
        for row, measures in (
            ("baseline", {"seconds": 1}),
            ("cfa", {"seconds": seconds + seed / 1e3}),
        )
    ]
    assert judged(QUICK, runs)["inference-cost"].verdict == expected


@pytest.mark.parametrize(
    ("steps", "backbone", "train", "expected"),
    [
        (None, "resnet152", 1411, "reproduced"),
        (100, "resnet152", 1411, "not run"),
        (None, "resnet50", 1411, "not run"),
        (None, "resnet152", 20, "not run"),
    ],
)
def test_table1_needs_the_full_set_recipe_and_backbone(tmp_path, steps, backbone, train, expected):
    config = ablations.with_backbone(configure("paper-dota", "dota", steps=steps), backbone)
    for seed in range(3):
        images = {"train": train, "val": 458}
        store_run(tmp_path, replace(config, seed=seed), 75 + seed, DOTA_CLASSES[:15], images=images)
    (study,) = stored_studies(tmp_path)
    assert judged(study.base, study.runs)["table1"].verdict == expected


def test_quoted_classes_average_to_the_quoted_mAP():
    means = [sum(row[:-1]) / 15 for row in paper.TABLE1.values()]
    assert means == pytest.approx([70.70, 74.88, 76.67], abs=0.01)  # 74.88 is printed as 75.05


@pytest.mark.parametrize(("profile", "budget"), [("smoke", 12), ("quick", 29)])
def test_a_profile_keeps_to_its_budget_of_runs(tmp_path, profile, budget):
    experiment = Experiment("test", profile, out=tmp_path)
    configs = experiment.row_configs(*ablations.ROWS) + experiment.preset_configs()
    configs += experiment.sweep_configs(*ablations.SWEEPS)
    tuned = len(experiment.seeds) - len(experiment.sweep_seeds)
    assert len(set(configs)) + tuned <= budget
