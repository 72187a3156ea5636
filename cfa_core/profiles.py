"""The named presets, recipes and profiles, and `configure`, which makes a run out of them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from cfa_core.config import Architecture, Config, Method, Recipe, Scenes
from cfa_core.errors import UserError
from cfa_core.overrides import override

T = TypeVar("T")

PRESETS = {
    "released": Method(
        mirror_match=True,
        permute_weights=True,
        dcn_init="uniform",
        weight_norm="object",
        learn_from_empty=False,
    ),
    "corrected": Method(),
    "paper": Method(
        point_init="grid",
        match_metric="ciou",
        pos_thr=0.2,
        neg_thr=0.2,
        rank_by="ciou",
        quality_hull=2,
        split="erfc",
        weight_norm="none",
        reduction="objects",
        init_weight=1.0,
        grad_filter=False,
    ),
}

# What every short schedule shares; docs/training.md has the reasons.
_SHORT = Recipe(
    optimizer="muon",
    weight_decay=0.05,
    clip=1.0,
    batch=8,
    warmup=50,
    drops=None,
    scales=(1.0, 1.0),
    turns="quarter",
    skip_empty=False,
    point_init="grid",
)
RECIPES = {
    "paper": Recipe(),
    "paper-sku110k": Recipe(epochs=24, drops=(16 / 24, 22 / 24)),
    "quick": replace(_SHORT, rate=5e-3, weight_decay=0.1, crop=64, focus=0.9, steps=1200),
    "laptop": replace(
        _SHORT,
        rate=3e-3,
        backbone_optimizer="adamw",
        backbone_rate=0.12,
        crop=128,
        focus=0.8,
        steps=2200,
    ),
    "mini": replace(_SHORT, optimizer="adamw", rate=2e-4, crop=512, epochs=12),
}
# The recipe `own` is a profile's plain one with these changes. The notebook `recipe` tries each.
OWN = "own"
_CHANGES: dict[str, tuple[str, ...]] = {
    "boxes by moments": ("decoding.rectangle=moments",),
    "a score that learns the IoU": ("method.score=iou",),
}
_FINE_LEVEL = {
    "a stride-4 level": ("architecture.strides=(4,8,16)", "architecture.tower_depth=1"),
}
_FINE_STEPS = 1500  # take as long as the plain recipe's 2,200

TINY = Architecture(
    "tiny", None, "nothing", deepest=16, strides=(8, 16), channels=32, tower_depth=1, norm_groups=0
)
NARROW = Architecture(
    "resnet18",
    freeze="early",
    deepest=16,
    strides=(8, 16),
    channels=64,
    tower_depth=2,
    norm_groups=8,
)
DOTA_MINI = "dota-mini"


@dataclass(frozen=True)
class Profile:
    """A scale of experiment: its data, network and recipe, and the seeds that it can afford."""

    data: Scenes | str | None  # None: the user has to supply it
    architecture: Architecture
    recipe: Recipe
    seeds: tuple[int, ...] = (0, 1, 2)
    sweep_seeds: tuple[int, ...] = (0,)


PROFILES = {
    "smoke": Profile(
        Scenes(train=16, val=4), TINY, replace(RECIPES["quick"], steps=30, warmup=5), seeds=(0,)
    ),
    "quick": Profile(Scenes(), TINY, RECIPES["quick"]),
    "laptop": Profile(DOTA_MINI, NARROW, RECIPES["laptop"]),
    "mini": Profile(DOTA_MINI, Architecture(), RECIPES["mini"], sweep_seeds=(0, 1, 2)),
    "paper-dota": Profile(None, Architecture(), RECIPES["paper"]),
    "paper-sku110k": Profile(None, Architecture(), RECIPES["paper-sku110k"]),
}


def named(kind: str, options: Mapping[str, T], name: str) -> T:
    if name not in options:
        raise UserError(f"there is no {kind} {name!r}; choose from {', '.join(options)}")
    return options[name]


def configure(
    profile: str = "quick",
    data: str | Path | None = None,
    preset: str = "corrected",
    recipe: str | None = None,
    steps: int | None = None,
    seed: int = 0,
) -> Config:
    """The run that a profile describes, on `data` if a folder is given."""
    scale = named("profile", PROFILES, profile)
    source = str(Path(data).expanduser().resolve()) if data else scale.data
    if source is None:
        raise UserError(f"profile {profile} needs a data folder; see docs/reproducing.md")
    if recipe == "paper" and profile == "paper-sku110k":
        recipe = profile
    schedule = named("recipe", RECIPES | {OWN: scale.recipe}, recipe) if recipe else scale.recipe
    config = Config(profile, preset, source, scale.architecture, Method(), schedule, seed)
    if recipe == OWN:
        config = _with_own_recipe(config)
    if steps is not None:
        warmup = min(schedule.warmup, steps // 4)
        config = replace(config, recipe=replace(config.recipe, steps=steps, warmup=warmup))
    return with_preset(config, preset)


def with_preset(base: Config, preset: str) -> Config:
    """The run under a preset, but for the switches that its recipe sets."""
    method = named("preset", PRESETS, preset)
    method = replace(method, point_init=base.recipe.point_init or method.point_init)
    return override(replace(base, preset=preset, method=method), *base.recipe.switches)


def recipe_for_use(profile: str, preset: str) -> str | None:
    """The default where the model is what counts, and not a comparison of methods."""
    return OWN if profile in ("laptop", "mini") and preset == "corrected" else None


def own_changes(profile: str) -> dict[str, tuple[str, ...]]:
    """On the paper's wide head, a stride-4 level would double the cost of a step."""
    return _CHANGES | (_FINE_LEVEL if profile == "laptop" else {})


def _with_own_recipe(plain: Config) -> Config:
    settings = [setting for change in own_changes(plain.profile).values() for setting in change]
    recipe = replace(plain.recipe, switches=tuple(s for s in settings if s.startswith("method.")))
    if plain.profile == "laptop":
        recipe = replace(recipe, steps=_FINE_STEPS, fit_size=True)
    return override(replace(plain, recipe=recipe), *settings)
