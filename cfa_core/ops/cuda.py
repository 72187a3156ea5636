"""Compiles kernels/gpu.cu with CuPy and launches it on torch's memory and current stream."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cfa_core.errors import UserError
from cfa_core.files import bundled

BLOCK = 128
LANES = 32
# In these kernels a warp shares each row, so that its reads and writes are side by side.
SHARED_ROWS = {"pairwise", "rivals", "sample", "unsample"}
USUAL_POINTS = 9


def source() -> str:
    """gpu.cu with its headers pasted in, since CuPy's cache does not notice a changed header."""
    names = ["portable.h", "geometry.h", "tasks.h", "sampling.h", "gpu.cu"]
    text = "\n".join((bundled("kernels") / name).read_text("utf-8") for name in names)
    lines = [line for line in text.splitlines() if not line.startswith(('#include "', "#pragma"))]
    # CuPy writes the source out in the locale's encoding.
    return "\n".join(lines).encode("ascii", "replace").decode()


def options(dtype: torch.dtype, points: int) -> tuple[str, ...]:
    scalar = "double" if dtype == torch.float64 else "float"
    defines = (f"-DSCALAR={scalar}", f"-DMAX_POINTS={points}", f"-DLANES={LANES}")
    return ("--std=c++17", "--fmad=false", *defines)


@cache
def _cupy() -> Any:
    try:
        import cupy
    except ImportError as error:
        major = (torch.version.cuda or "13").split(".")[0]
        raise UserError(
            f"hull ops on a CUDA tensor need CuPy: pip install cupy-cuda{major}x"
        ) from error
    return cupy


@cache
def _kernel(name: str, dtype: torch.dtype, points: int) -> Any:
    return _cupy().RawKernel(source(), name, options=options(dtype, points))


def _as_argument(value: Tensor | int | float | None) -> np.generic:
    if isinstance(value, Tensor):
        return np.uint64(value.data_ptr())
    if value is None:
        return np.uint64(0)
    return np.float64(value) if isinstance(value, float) else np.int64(value)


def _current_stream(device: torch.device) -> Any:
    if device.type != "cuda":
        raise UserError(f"hull ops run on the CPU or on CUDA, not on {device.type}")
    return _cupy().cuda.Stream.from_external(torch.cuda.current_stream(device))


def launch(
    name: str,
    rows: int,
    arguments: Sequence[Tensor | int | float | None],
    like: Tensor,
    points: int,
) -> None:
    threads = rows * (LANES if name in SHARED_ROWS else 1)
    values = tuple(_as_argument(value) for value in (rows, *arguments))
    stream = _current_stream(like.device)
    with _cupy().cuda.Device(like.device.index), stream:
        kernel = _kernel(name, like.dtype, max(points, USUAL_POINTS))
        kernel((-(-threads // BLOCK),), (BLOCK,), values)
