"""Runs a CUDA kernel from a notebook cell: on the GPU, or else thread by thread on the CPU."""

import ctypes
import math
import os
import re
import subprocess
import tempfile
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cfa_core.errors import UserError
from cfa_core.files import bundled

THREADS = 128
UNTOUCHED = -7777.0
CPU_WORDS = """
#define __global__
static struct { int x; } blockIdx, blockDim, threadIdx;
"""
CPU_LAUNCH = """
extern "C" void launch(int blocks, int threads, int rows, float* a, float* b, float* values) {
  blockDim.x = threads;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x)
    for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x) %s(rows, a, b, values);
}
"""


class Kernel:
    """`Kernel(source)(points [N, 9, 2], boxes [N, 4, 2])` -> values [N].

    The source holds one `extern "C" __global__ void name(int rows, const float* points,
    const float* boxes, float* values)`, which may use all of kernels/geometry.h.
    """

    def __init__(self, source: str) -> None:
        if not (found := re.search(r"__global__\s+void\s+(\w+)", source)):
            raise UserError("the source has no `__global__ void` function")
        files = (bundled("kernels") / name for name in ("portable.h", "geometry.h"))
        header = "".join(file.read_text("ascii", "ignore") for file in files)
        header = re.sub(r'#(pragma|include ").*', "", header)
        prelude = f'#define MAX_POINTS 9\n{header}\nusing namespace cfa;\n#line 1 "your kernel"\n'
        self.name, self.text = found[1], prelude + source
        self.device = "cuda" if torch.cuda.is_available() and find_spec("cupy") else "cpu"

    def __call__(self, points: Tensor, boxes: Tensor) -> Tensor:
        if points.shape[1:] != (9, 2) or boxes.shape != (len(points), 4, 2):
            raise UserError("a lesson's kernel takes points [N, 9, 2] and boxes [N, 4, 2]")
        # Spare rows catch the threads of the last block that forget to check their bound.
        rows, spare = len(points), (0, 0, 0, 0, 0, THREADS)
        padded = (torch.nn.functional.pad(part.detach().float(), spare) for part in (points, boxes))
        values = torch.full((rows + THREADS,), UNTOUCHED, device=self.device)
        run = self.on_gpu if self.device == "cuda" else self.on_cpu
        blocks = max(math.ceil(rows / THREADS), 1)
        run(blocks, rows, [*(part.to(self.device).contiguous() for part in padded), values])
        if (values[rows:] != UNTOUCHED).any():
            raise UserError("threads past the last row wrote too: return early if row >= rows")
        if missed := int((values[:rows] == UNTOUCHED).sum()):
            raise UserError(
                f"{missed} of {rows} rows were never written: each thread stores values[row], "
                "where row = blockIdx.x * blockDim.x + threadIdx.x"
            )
        return values[:rows].to(points.device)

    def on_gpu(self, blocks: int, rows: int, tensors: list[Tensor]) -> None:
        import cupy

        kernel = cupy.RawKernel(self.text, self.name, options=("--std=c++17", "--fmad=false"))
        addresses = [np.uint64(tensor.data_ptr()) for tensor in tensors]
        with cupy.cuda.Stream.from_external(torch.cuda.current_stream()):
            kernel((blocks,), (THREADS,), (np.int32(rows), *addresses))

    def on_cpu(self, blocks: int, rows: int, tensors: list[Tensor]) -> None:
        library = _compile(CPU_WORDS + self.text + CPU_LAUNCH % self.name)
        addresses = [ctypes.c_void_p(tensor.data_ptr()) for tensor in tensors]
        library.launch(blocks, THREADS, rows, *addresses)


@cache
def _compile(text: str) -> Any:
    compiler = os.environ.get("CXX", "c++")
    flags = ["-std=c++17", "-O2", "-ffp-contract=off", "-shared", "-fPIC", "-x", "c++", "-"]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        library = str(Path(folder) / "kernel.so")
        try:
            subprocess.run(
                [compiler, *flags, "-o", library], input=text, capture_output=True, text=True
            ).check_returncode()
        except FileNotFoundError:
            raise UserError(f"there is no {compiler}: set CXX to g++ or clang++") from None
        except subprocess.CalledProcessError as error:
            raise UserError(f"the kernel does not compile:\n{error.stderr[:1500]}") from None
        return ctypes.CDLL(library)
