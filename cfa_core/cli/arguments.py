"""The commands' options. Nothing heavy is imported here, so that --help answers at once."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cfa_core.cli import commands
from cfa_core.profiles import OWN, PRESETS, PROFILES, RECIPES


def parser() -> ArgumentParser:
    top = ArgumentParser("cfa", description="Convex-hull feature adaptation, from paper to pixels.")
    group = top.add_subparsers(metavar="COMMAND", required=True)

    it = _command(group, "reproduce", commands.reproduce)
    it.add_argument("--profile", choices=PROFILES, default="quick", help="default: quick")
    it.add_argument("--out", type=Path, help="default: reports/local/PROFILE")
    it.add_argument("--only", nargs="+", default=(), metavar="NOTEBOOK", help="run just these")
    it.add_argument(
        "--slurm", nargs="?", const="", metavar="OPTIONS", help='train as jobs: "timeout_min=600"'
    )
    _run_options(it)

    it = _command(group, "report", commands.report)
    it.add_argument("runs", type=Path, metavar="RUNS", help="a folder of runs or of their records")
    it.add_argument("--out", type=Path)

    it = _command(group, "train", commands.train)
    it.add_argument("--out", type=Path, required=True, help="the run's folder")
    it.add_argument(
        "--profile", choices=PROFILES, help="default: quick; with --data, laptop, or mini on a GPU"
    )
    _run_options(it)
    it.add_argument("--seed", type=count, default=0)
    it.add_argument("--weights", help="the backbone's: a file, a model hub name, or none")
    it.add_argument("--holdout", type=float, default=0.0, help="score on this share of train")
    it.add_argument(
        "--set", nargs="+", action="extend", default=[], metavar="NAME=VALUE", help="method.top_i=3"
    )
    _classes_option(it)
    _pixel_options(it)
    _network_options(it)

    it = _command(group, "predict", commands.predict)
    it.add_argument("model", type=Path, metavar="MODEL", help=".safetensors, or mmrotate's .pth")
    it.add_argument("images", type=Path, nargs="+", metavar="IMAGE_OR_DIR")
    it.add_argument("--out", type=Path, required=True)
    it.add_argument("--format", choices=("dota", "yolo", "geojson"), default="dota")
    it.add_argument("--score", type=float, help="the lowest kept; default: 0.05, or 0.3 for yolo")
    it.add_argument("--draw", action="store_true", help="also write OUT/pictures")
    _force_option(it)
    _pixel_options(it)
    _network_options(it)

    it = _command(group, "evaluate", commands.evaluate)
    it.add_argument("detections", type=Path, metavar="DETECTIONS", help="Task1 files, or their zip")
    it.add_argument("--data", type=Path, required=True, help="its val split, or its only one")
    it.add_argument("--rule", choices=("voc07", "all-points"), default="voc07")
    it.add_argument("--curves", type=Path, metavar="DIR", help="write the PR curves, PNG and CSV")
    it.add_argument("--json", action="store_true")
    _classes_option(it)
    _force_option(it)

    data = group.add_parser("data", help="Check or fetch a data set.")
    data_group = data.add_subparsers(metavar="COMMAND", required=True)
    it = _command(data_group, "inspect", commands.inspect)
    it.add_argument("folder", type=Path, metavar="DIR")
    it.add_argument("--json", action="store_true")
    it.add_argument("--draw", type=Path, metavar="DIR", help="draw the labels on the images")
    _classes_option(it)
    _pixel_options(it)
    _force_option(it)
    it = _command(data_group, "get", commands.get)
    it.add_argument("name", choices=["dota-mini"])
    it.add_argument("--out", type=Path, help="default: the cache, where the profiles look")

    it = _command(group, "course", commands.course)
    it.add_argument("--out", type=Path, required=True)
    _force_option(it)

    it = _command(group, "notebooks", commands.notebooks)
    it.add_argument("--out", type=Path, required=True)
    _force_option(it)

    _command(group, "doctor", commands.doctor)
    return top


def count(text: str) -> int:
    if not text.isdecimal():
        raise ValueError(text)
    return int(text)


def _command(group: Any, name: str, run: Callable[[Namespace], None]) -> ArgumentParser:
    command = group.add_parser(name, help=run.__doc__, description=run.__doc__)
    command.set_defaults(run=run)
    return command


def _run_options(it: ArgumentParser) -> None:
    it.add_argument("--data", type=Path, help="a folder with train/ and val/, or one split")
    it.add_argument("--preset", choices=PRESETS, default="corrected", help="default: corrected")
    it.add_argument("--recipe", choices=[OWN, *RECIPES], help="default: see docs/training.md")
    it.add_argument("--steps", type=count, help="shorten or lengthen the recipe")


def _classes_option(it: ArgumentParser) -> None:
    it.add_argument("--classes", nargs="+", metavar="NAME", help="default: those in the data")


def _force_option(it: ArgumentParser) -> None:
    it.add_argument("--force", action="store_true", help="replace files that are in the way")


def _pixel_options(it: ArgumentParser) -> None:
    it.add_argument("--bands", type=count, nargs="+", metavar="N", help="one or three, from 1")
    it.add_argument("--value-range", type=float, nargs=2, metavar=("BLACK", "WHITE"))


def _network_options(it: ArgumentParser) -> None:
    it.add_argument("--tile", type=count, help="the side of a tile in pixels; default: 1024")
    it.add_argument("--overlap", type=count, help="default: the paper's 200 in 1024")
    it.add_argument("--device", help="cpu, cuda or cuda:N; default: a GPU if there is one")
