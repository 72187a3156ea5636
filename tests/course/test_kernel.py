import nbformat
import pytest
import torch

from cfa_core import ops
from cfa_core.course import Kernel
from cfa_core.course.build import lessons
from cfa_core.errors import UserError


@pytest.fixture(scope="module")
def source():
    cells = nbformat.read(lessons()[4], 4).cells
    return next(cell.source for cell in cells if cell.source.startswith("SOURCE =")).split('"""')[1]


@pytest.mark.parametrize("rows", [0, 1, 128, 300])
def test_the_lessons_kernel_is_the_packages_ciou(source, device, rows):
    points = torch.randn(rows, 13, 2, generator=torch.Generator().manual_seed(0))
    pair, kernel = (points[:, :9], ops.min_area_rect(points[:, 9:])), Kernel(source)
    kernel.device = device
    torch.testing.assert_close(kernel(*pair), ops.ciou(*pair))


def test_the_lessons_kernel_compiles_for_a_gpu(source):
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
    _, program = nvrtc.nvrtcCreateProgram(Kernel(source).text.encode(), b"lesson.cu", 0, [], [])
    options = [b"--std=c++17", b"--gpu-architecture=sm_80"]
    assert nvrtc.nvrtcCompileProgram(program, 2, options) == (nvrtc.nvrtcResult.NVRTC_SUCCESS,)


def test_a_compile_error_names_the_learners_own_line(source):
    kernel = Kernel(source.replace("row >= rows", "rwo >= rows"))
    kernel.device = "cpu"
    with pytest.raises(UserError, match=r"your kernel:4:.*rwo"):
        kernel(torch.zeros(1, 9, 2), torch.zeros(1, 4, 2))
