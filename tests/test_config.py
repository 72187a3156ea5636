import json
import pickle
from functools import partial

import cloudpickle
import pytest

from cfa_core.config import Config, Method, from_json, to_json
from cfa_core.engine.run import run_key
from cfa_core.errors import UserError
from cfa_core.overrides import override
from cfa_core.profiles import PRESETS, PROFILES, configure, recipe_for_use, with_preset

TEMPERATURE = 1.0


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("preset", PRESETS)
def test_a_configuration_survives_json(profile, preset):
    config = configure(profile, None if PROFILES[profile].data else "somewhere", preset)
    assert from_json(Config, json.loads(json.dumps(to_json(config)))) == config


@pytest.mark.parametrize(
    "setting",
    [
        "method.split=gausian",
        "method.topi=3",
        "method.top_i=0",
        "recipe.rate=fast",
        "seed=1",
        "method.pos_thr=0.05",
        "architecture.channels=30",
    ],
)
def test_a_wrong_setting_is_refused(setting):
    with pytest.raises(UserError):
        override(configure("mini"), setting)


def test_settings_are_replaced_together():
    config = override(configure(), "method.neg_thr=0.3", "method.pos_thr=0.4", "recipe.crop=None")
    assert (config.method.neg_thr, config.method.pos_thr, config.recipe.crop) == (0.3, 0.4, None)


def test_a_misspelt_switch_lists_the_choices():
    with pytest.raises(UserError, match="gaussian, erfc, none"):
        Method(split="gausian")


def key(function):
    return run_key(configure().switch(split=function), "")


def test_a_functions_key_follows_its_code_and_all_that_it_reads(monkeypatch):
    def cooling(losses, power=1):
        return (-(losses**power) / TEMPERATURE).exp()

    def scaled(by):
        return lambda losses: cooling(by * losses)

    functions = [
        cooling,
        partial(cooling, power=2),
        scaled(1),
        scaled(2),
        lambda x: -x,
        lambda x: 1 / x,
    ]
    keys = [key(function) for function in functions]
    assert len(set(keys)) == len(keys) and key(scaled(2)) == keys[3]
    monkeypatch.setitem(globals(), "TEMPERATURE", 2.0)
    assert key(scaled(2)) != keys[3]


def test_a_function_keeps_its_key_in_another_process():
    config = configure().switch(split=lambda losses: 1 / losses)
    copy = pickle.loads(cloudpickle.dumps(config))
    assert copy == config and copy.method.split(4) == 0.25


def test_the_own_recipe_is_the_default_only_where_no_other_method_was_asked_for():
    defaults = {(p, m): recipe_for_use(p, m) for p in PROFILES for m in PRESETS}
    assert [pair for pair, own in defaults.items() if own] == [
        ("laptop", "corrected"),
        ("mini", "corrected"),
    ]


@pytest.mark.parametrize("preset", PRESETS)
def test_the_own_recipe_holds_under_every_preset_and_survives_json(preset):
    own = configure("laptop", preset=preset, recipe="own")
    assert own == with_preset(configure("laptop", recipe="own"), preset)
    assert own.method != configure("laptop", preset=preset).method
    assert from_json(Config, json.loads(json.dumps(to_json(own)))) == own
