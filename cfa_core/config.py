"""Everything that decides a run, as frozen records. `cfa_core.profiles` has the named ones."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any, Literal, get_args, get_origin

from cfa_core.errors import UserError
from cfa_core.user_function import UserFunction

LARGEST_TILE = 4096


class Checked:
    """Refuses a misspelt choice, which would otherwise fall into some `else` branch unseen."""

    def __post_init__(self) -> None:
        for name, kind in type(self).__annotations__.items():
            options = (kind,) if get_origin(kind) is Literal else get_args(kind)
            choices = [c for o in options if get_origin(o) is Literal for c in get_args(o)]
            value = getattr(self, name)
            if choices and isinstance(value, str) and value not in choices:
                raise UserError(f"{name} is {value!r}; choose from {', '.join(choices)}")


@dataclass(frozen=True)
class Method(Checked):
    """The switches of the method. The defaults are the preset `corrected`; see docs/method.md."""

    representation: Literal["hull", "box"] = "hull"
    # A function takes points [N, K, 2] and boxes [N, 4, 2] and returns a loss [N].
    loc_loss: Literal["ciou", "smooth_l1"] | Callable[..., Any] = "ciou"
    mirror_match: bool = False
    permute_weights: bool = False
    dcn_init: Literal["normal", "uniform"] = "normal"
    point_init: Literal["zero", "grid"] = "zero"
    match_metric: Literal["iou", "ciou"] = "iou"
    pos_thr: float = 0.1
    neg_thr: float = 0.1
    rank_by: Literal["quality", "ciou"] = "quality"
    top_i: int = 6
    quality_hull: Literal[1, 2] = 1
    # A function is the f of Eq. 11: it maps a tensor of losses to weights, element by element.
    split: Literal["gaussian", "erfc", "none"] | Callable[..., Any] = "gaussian"
    anti_alias: bool = True
    gamma: float = 0.75
    weight_norm: Literal["object", "object_gamma", "none"] = "object_gamma"
    reduction: Literal["positives", "objects", "levels"] = "positives"
    init_weight: float = 0.375
    grad_filter: bool = True
    learn_from_empty: bool = True
    # This one is the project's, not the paper's or its code's.
    score: Literal["class", "iou"] = "class"  # what a positive's score learns: 1, or its IoU

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("loc_loss", "split"):
            value = getattr(self, name)
            if callable(value) and not isinstance(value, UserFunction):
                object.__setattr__(self, name, UserFunction(value))
        if not 0 < self.neg_thr <= self.pos_thr <= 1:
            raise UserError(
                f"thresholds need 0 < neg_thr <= pos_thr <= 1, got {self.neg_thr}, {self.pos_thr}"
            )
        if self.top_i < 1 or self.gamma <= 0:
            raise UserError(f"top_i and gamma must be positive, got {self.top_i}, {self.gamma}")
        if self.loc_loss == "smooth_l1" and (self.representation, self.split) != ("box", "none"):
            raise UserError("smooth_l1 is baseline-R's loss: it needs boxes and split='none'")


@dataclass(frozen=True)
class Architecture(Checked):
    """The network's size. The defaults are the paper's."""

    backbone: Literal["tiny", "resnet18", "resnet50", "resnet101", "resnet152"] = "resnet50"
    # "imagenet", a model hub name or a file; None starts from random weights.
    weights: str | None = "imagenet"
    # "early" is the stem and the first stage; "norms" keeps every BatchNorm's stored statistics.
    freeze: Literal["nothing", "early", "early+norms"] = "early+norms"
    deepest: Literal[16, 32] = 32  # the stride of the last stage of the backbone that is used
    strides: tuple[int, ...] = (8, 16, 32, 64, 128)
    channels: int = 256
    tower_depth: int = 3
    norm_groups: int = 32  # 0 for no GroupNorm
    shrink: Literal[1, 2, 4, 8] = 1  # the network sees images this many times smaller

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.channels < 1 or self.norm_groups < 0 or self.channels % (self.norm_groups or 1):
            raise UserError(f"{self.channels} channels do not make {self.norm_groups} norm groups")
        doubling = tuple(self.strides[0] << n for n in range(len(self.strides)))
        if self.deepest not in self.strides or self.strides != doubling or self.strides[0] < 4:
            raise UserError(f"strides must double and include {self.deepest}, got {self.strides}")


@dataclass(frozen=True)
class Recipe(Checked):
    """Optimizer, schedule and augmentation. The defaults are the paper's on DOTA."""

    optimizer: Literal["sgd", "adamw", "muon"] = "sgd"
    rate: float = 0.008
    backbone_optimizer: Literal["sgd", "adamw", "muon"] | None = None  # None: the same
    backbone_rate: float = 1.0  # as a share of the rate
    weight_decay: float = 1e-4
    clip: float = 35.0
    batch: int = 16  # over all processes
    epochs: int = 40
    steps: int | None = None  # takes the place of epochs
    warmup: int = 500
    # The rate falls tenfold after these shares of the run; None is a cosine.
    drops: tuple[float, ...] | None = (24 / 40, 32 / 40, 38 / 40)
    crop: int | None = None  # train on random squares of this side, not on whole tiles
    focus: float = 0.0  # the share of crops that are placed on an object, of each class as often
    scales: tuple[float, float] = (0.75, 1.25)
    turns: Literal["mirror", "quarter", "any"] = "mirror"  # each includes the one before
    skip_empty: bool = True
    fit_size: bool = False  # for large objects, raise `shrink` and with it the crop and the tiles
    point_init: Literal["zero", "grid"] | None = None  # overrides every preset alike
    switches: tuple[str, ...] = ()  # so do these, each written as in "method.score=iou"

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("rate", "clip", "batch", "epochs", "steps", "crop"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise UserError(f"{name} must be positive, got {value}")
        if not 0 < self.scales[0] <= self.scales[1]:
            raise UserError(f"scales must be positive and rise, got {self.scales}")


@dataclass(frozen=True)
class Scenes:
    """Generated data; see `cfa_core.data.scenes`."""

    train: int = 600
    val: int = 60
    size: int = 256
    gap: tuple[float, float] = (0.5, 2.5)  # pixels between neighbours
    tilt: float = 180.0  # groups turn by up to this many degrees
    clutter: float = 1.0
    seed: int = 0
    zoom: int = 1  # each pixel is then repeated so many times


@dataclass(frozen=True)
class Pixels:
    """How an image that is not 8-bit RGB becomes one; see `cfa_core.data.images`."""

    bands: tuple[int, ...] | None = None  # counted from 1
    value_range: tuple[float, float] | None = None


@dataclass(frozen=True)
class Tiling:
    """How large images are cut, for training and prediction. The defaults are the paper's."""

    size: int = 1024
    overlap: int = 200

    def __post_init__(self) -> None:
        if not 0 <= self.overlap < self.size or not 32 <= self.size <= LARGEST_TILE:
            raise UserError(
                f"a tile is 32 to {LARGEST_TILE} pixels and larger than its overlap, "
                f"got {self.size} and {self.overlap}"
            )


@dataclass(frozen=True)
class Decoding(Checked):
    """How hulls become detections. The released code also sets both caps to 2,000."""

    score: float = 0.05
    iou: float = 0.4  # of NMS
    per_level: int | None = None  # the most locations taken from a level
    per_image: int | None = None  # the most detections in a tile
    rectangle: Literal["smallest", "moments"] = "smallest"  # `ops.min_area_rect` or `moment_rect`

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (0 <= self.score <= 1 and 0 <= self.iou <= 1):
            raise UserError(f"score and iou lie from 0 to 1, got {self.score} and {self.iou}")


@dataclass(frozen=True)
class Config:
    """One training run. `profile` and `preset` are labels; the other fields decide the result."""

    profile: str
    preset: str
    data: Scenes | str  # generated, or a folder
    architecture: Architecture
    method: Method
    recipe: Recipe
    seed: int = 0
    holdout: float = 0.0  # score on this share of the training images, which are then left out
    classes: tuple[str, ...] | None = None  # None: those that the data has
    decoding: Decoding = field(default_factory=Decoding)
    pixels: Pixels = field(default_factory=Pixels)
    tiling: Tiling = field(default_factory=Tiling)

    def switch(self, **switches: Any) -> "Config":
        """The same run with some of the method's switches replaced."""
        return replace(self, method=replace(self.method, **switches))


def to_json(value: Any) -> Any:
    """A record as plain dictionaries and lists. A function becomes its source."""
    if isinstance(value, UserFunction):
        return {"source": value.source}
    if is_dataclass(value):
        return {part.name: to_json(getattr(value, part.name)) for part in fields(value)}
    return [to_json(item) for item in value] if isinstance(value, tuple) else value


def from_json(kind: Any, value: Any) -> Any:
    """The reverse of `to_json`. A field that was not stored takes its default."""
    if isinstance(value, list):
        return tuple(value)
    if not isinstance(value, dict):
        return value
    record: Any = next((k for k in (kind, *get_args(kind)) if is_dataclass(k)), None)
    if record is None:
        return UserFunction(None, value["source"])
    kinds = record.__annotations__
    return record(**{name: from_json(kinds[name], item) for name, item in value.items()})
