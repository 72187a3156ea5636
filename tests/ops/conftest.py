"""Every test of the ops runs on the CPU kernels, on a host build of the CUDA ones, and on a GPU."""

import ctypes
import os
import re
import subprocess
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from cfa_core.ops import cuda, launch, pairs


@pytest.fixture(scope="session")
def host_cupy(tmp_path_factory):
    """Stands in for CuPy: checks each launch against the kernel's parameters, then runs it."""

    @cache
    def build(source, options):
        folder = tmp_path_factory.mktemp("kernels")
        (folder / "kernels.cu").write_text(source)
        entries = " ".join(f"ENTRY({name})" for name in re.findall(r"^KERNEL (\w+)", source, re.M))
        flags = ["-std=c++17", "-O1", "-ffp-contract=off", "-shared", "-fPIC", f"-I{folder}"]
        defines = [f"-DENTRIES={entries}", *(flag for flag in options if flag.startswith("-D"))]
        emulator, library = Path(__file__).with_name("emulated_gpu.cpp"), folder / "kernels.so"
        compiler = os.environ.get("CXX", "c++")
        subprocess.run([compiler, *flags, *defines, emulator, "-o", library], check=True)
        entry = ctypes.CDLL(library).launch
        entry.restype = ctypes.c_bool
        return entry

    def raw_kernel(source, name, options):
        def call(grid, block, values):
            (blocks,), (threads,) = grid, block
            assert 0 < blocks < 2**31 and 0 < threads <= 1024
            assert all(value.itemsize == 8 for value in values)
            kinds = "".join(value.dtype.kind for value in values).encode()
            packed = b"".join(value.tobytes() for value in values)
            fits = build(source, options)(name.encode(), kinds, packed, blocks, threads)
            assert fits, f"no kernel {name} takes {kinds}"

        return call

    return SimpleNamespace(RawKernel=raw_kernel, cuda=SimpleNamespace(Device=nullcontext))


@pytest.fixture(params=["cpu", "emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    if request.param == "emulated":
        cupy = request.getfixturevalue("host_cupy")
        monkeypatch.setattr(cuda, "_cupy", lambda: cupy)
        monkeypatch.setattr(cuda, "_current_stream", nullcontext)
        for module in (launch, pairs):
            monkeypatch.setattr(module, "on_cpu", lambda tensor: False)
    yield request.param.replace("emulated", "cpu")
    cuda._kernel.cache_clear()


@pytest.fixture(params=[torch.float32, torch.float64], ids=["float32", "float64"])
def dtype(request):
    return request.param


@pytest.fixture
def tensor(device, dtype):
    return lambda values: torch.tensor(values, dtype=dtype, device=device)


@pytest.fixture
def tolerance(dtype):
    return 1e-6 if dtype == torch.float32 else 1e-9
