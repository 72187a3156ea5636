"""Where a network runs, and in what precision."""

import ctypes
import platform
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path

import torch

from cfa_core.errors import UserError


def choose_device(device: torch.device | str | None = None) -> torch.device:
    """The device named, or else a CUDA GPU if there is one."""
    if device is None:
        device = "cuda" if torch.cuda.is_available() else "cpu"
    gpus = [f"cuda:{n}" for n in range(torch.cuda.device_count())]
    if str(device) not in ["cpu", *gpus, *["cuda"] * bool(gpus)]:
        raise UserError(f"device {device} is not available; `cfa doctor` shows what is")
    if str(device) == "cpu":
        _keep_freed_memory()
    return torch.device(device)


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    models = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    return f"{models[0] if models else platform.machine()} CPU"


def precision(device: torch.device) -> AbstractContextManager[object]:
    """Convolutions in bfloat16 on a GPU that has it. Points and geometry stay in float32."""
    fast = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast("cuda", torch.bfloat16) if fast else nullcontext()


def pixels_at_once(device: torch.device) -> int:
    """How many pixels' feature maps a training step may hold, allowing for ResNet-152."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory // 5000
    return 1024**2


@cache
def _keep_freed_memory() -> None:
    """glibc returns each freed feature map to the system, and then pays for its pages again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, gigabyte = -1, -3, 1 << 30
        for option in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(option, gigabyte)
