"""Every variant that the report trains, declared once, as switches on a base configuration."""

from dataclasses import replace

from cfa_core.config import Config
from cfa_core.profiles import named
from cfa_core.report import paper

ROWS = {
    "baseline": "1. Baseline-R",
    "ciou": "2. + CIoU loss",
    "hulls": "3. + hull generation",
    "tuned": "3. at its best threshold",
    "splitting": "4. + set splitting",
    "cfa": "5. + anti-aliasing (CFA)",
}
# Each sweep of Fig. 8: the row that it varies, and what its axis is called.
SWEEPS = {
    "threshold": ("hulls", "threshold"),
    "top_i": ("splitting", "set size I"),
    "gamma": ("cfa", "γ"),
}
_POINTS: dict[str, dict[str, tuple[float, ...]]] = {
    "smoke": {"threshold": (0.1, 0.2, 0.5), "top_i": (3, 6), "gamma": (0.25, 0.75)},
    "quick": {
        "threshold": (0.1, 0.2, 0.4, 0.5, 0.6),
        "top_i": (3, 6, 12),
        "gamma": (0.25, 0.5, 0.75, 1.0),
    },
    "larger": {
        "threshold": (0.1, 0.2, 0.3, 0.4, 0.5, 0.6),
        "top_i": (3, 6, 9, 12),
        "gamma": (0.25, 0.5, 0.75, 1.0),
    },
}
# Tables 1 and 2 use deeper networks than the ablations. The paper names none for Table 2.
BACKBONES = {"paper-dota": ("resnet101", "resnet152"), "paper-sku110k": ("resnet101",)}


def row(base: Config, name: str) -> Config:
    """A row of Table 3. The tuned control is a `point`, since only runs can tell which."""
    best = paper.BEST["threshold"]
    hulls = base.switch(split="none", anti_alias=False, pos_thr=best, neg_thr=best)
    boxes = hulls.switch(representation="box", match_metric="iou", pos_thr=0.5, neg_thr=0.4)
    rows = {
        "baseline": boxes.switch(loc_loss="smooth_l1", init_weight=0.5),
        "ciou": boxes,
        "hulls": hulls,
        "splitting": base.switch(anti_alias=False),
        "cfa": base,
    }
    return named("row", rows, name)


def point(base: Config, sweep: str, value: float) -> Config:
    """A point of Fig. 8."""
    switches = ("pos_thr", "neg_thr") if sweep == "threshold" else (sweep,)
    return row(base, named("sweep", SWEEPS, sweep)[0]).switch(**dict.fromkeys(switches, value))


def points(profile: str, sweep: str) -> tuple[float, ...]:
    return named("sweep", _POINTS.get(profile, _POINTS["larger"]), sweep)


def with_backbone(base: Config, backbone: str) -> Config:
    return replace(base, architecture=replace(base.architecture, backbone=backbone))  # type: ignore[arg-type]


def seeded(configs: list[Config], seeds: tuple[int, ...]) -> list[Config]:
    """Each configuration at the first seed, then each at the next."""
    return [replace(config, seed=seed) for seed in seeds for config in configs]
