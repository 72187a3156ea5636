"""What can be checked of the CUDA side beyond its answers."""

import sys

import pytest
import torch

from cfa_core import ops
from cfa_core.cli.doctor import answers
from cfa_core.errors import UserError
from cfa_core.ops import cuda


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
def test_nvrtc_compiles_every_kernel_without_a_warning(dtype, architecture):
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
    _, program = nvrtc.nvrtcCreateProgram(cuda.source().encode(), b"gpu.cu", 0, [], [])
    options = [*cuda.options(dtype, cuda.USUAL_POINTS), f"--gpu-architecture={architecture}"]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])
    log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
    nvrtc.nvrtcGetProgramLog(program, log)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS and not log.strip(b"\0 "), log.decode()
    assert nvrtc.nvrtcGetCUBINSize(program)[1] > 0


def test_without_cupy_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(UserError, match=r"pip install cupy-cuda\d+x"):
        cuda._cupy.__wrapped__()


ON_CPU = answers("cpu")


def test_the_doctors_comparison_passes_on_every_back_end(device):
    found = answers(device)
    torch.testing.assert_close(found, ON_CPU, atol=1e-4, rtol=1e-5, check_device=False)


@pytest.mark.gpu
def test_kernels_run_on_the_current_stream_and_in_a_graph():
    points, boxes = torch.randn(2, 1000, 9, 2, device="cuda")
    ops.ciou(points, boxes)  # compiles
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = ops.ciou(points, boxes)
    points += 1
    graph.replay()
    torch.testing.assert_close(captured.cpu(), ops.ciou(points.cpu(), boxes.cpu()))
