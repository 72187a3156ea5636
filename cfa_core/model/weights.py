"""Reads tensors from a file without running any code that the file may hold."""

from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from cfa_core.errors import UserError


def read_safetensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """A file's tensors and its metadata."""
    if not path.is_file():
        raise UserError(f"{path}: no such file")
    try:
        with safe_open(path, "pt") as file:
            return {key: file.get_tensor(key) for key in file.keys()}, file.metadata() or {}  # noqa: SIM118
    except SafetensorError as error:
        raise UserError(f"{path} is truncated, or not a safetensors file ({error})") from error


def read_checkpoint(path: Path) -> dict:
    """What `torch.save` wrote, if it is only tensors and plain values."""
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except OSError:
        raise
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise UserError(
            f"{path} is truncated, not a checkpoint, or holds pickled code, which is never run"
        ) from error
    if not isinstance(content, dict):
        raise UserError(f"{path} holds no named tensors")
    return content


def read_weights(path: Path) -> dict[str, Tensor]:
    return read_safetensors(path)[0] if path.suffix == ".safetensors" else read_checkpoint(path)
