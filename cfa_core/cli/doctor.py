"""`cfa doctor`: what is installed, and whether the kernels give right answers on each device."""

import platform
from collections.abc import Iterator
from importlib.metadata import PackageNotFoundError, version

import torch
from torch import Tensor

from cfa_core import ops
from cfa_core.engine.devices import describe
from cfa_core.errors import UserError
from cfa_core.geometry import kernels
from cfa_core.records import Locations

PACKAGES = ("cfa-core", "torch", "torchvision", "numpy", "papermill")
EXTRAS = {"rasterio": "geo", "submitit": "slurm", "jupyterlab": "lab"}


def examine() -> Iterator[str]:
    yield f"{'python':12} {platform.python_version()} on {platform.system()} {platform.machine()}"
    for name in (*PACKAGES, *EXTRAS):
        try:
            yield f"{name:12} {version(name)}"
        except PackageNotFoundError:
            yield f"{name:12} not installed" + f' (the extra "{EXTRAS.get(name)}")' * (
                name in EXTRAS
            )
    yield f"{'cpu':12} {describe(torch.device('cpu'))}, {torch.get_num_threads()} threads"

    square = torch.tensor([[[0.0, 0], [2, 0], [2, 2], [0, 2]]])
    if not torch.isclose(ops.ciou(square + 1, square), torch.tensor(1 / 7 - 1 / 8)):
        raise UserError(f"{kernels.__file__} gives a wrong CIoU; install the package again")
    yield f"{'cpu kernels':12} compiled extension; a known CIoU comes out right"

    if not torch.cuda.is_available():
        yield f"{'gpu':12} none that torch can use; everything runs on the CPU"
        return
    yield f"{'gpu':12} {describe(torch.device('cuda'))}, CUDA {torch.version.cuda}"
    on_cpu, on_gpu = answers("cpu"), answers("cuda")
    wrong = [name for name in on_cpu if not _agree(on_cpu[name], on_gpu[name].cpu())]
    if wrong:
        raise UserError(f"the GPU disagrees with the CPU on: {', '.join(wrong)}")
    yield f"{'gpu kernels':12} CuPy RawKernels; they agree with the CPU on {', '.join(on_cpu)}"


def answers(device: str) -> dict[str, Tensor]:
    """Every op on one fixed set of random hulls."""
    noise = torch.randn(256, 14, 2, generator=torch.Generator().manual_seed(0)).to(device)
    shapes = 10 * noise[:, 1:] + 30 * noise[:, :1]
    points, others = shapes[:, :9].requires_grad_(), shapes[:, 9:]
    cells = Locations.of((8,), ((16, 16),), device).cells
    ciou = ops.ciou(points, others)
    sampled = ops.sample_points(noise.flatten(1)[None], points[None] / 10, cells)
    match = ops.match(points[None], others[None], torch.tensor([256], device=device))
    return {
        "hulls": ops.convex_hull(points)[0],
        "CIoU": ciou,
        "its gradient": torch.autograd.grad(ciou.sum(), points)[0],
        "pairwise IoU": ops.pairwise_iou(points, others),
        "rectangles": ops.min_area_rect(points),
        "moment rectangles": ops.moment_rect(points),
        "matching": torch.stack([match.best_object, match.chosen_by]),
        "NMS": ops.nms(others, noise[:, 0, 0], 0.3),
        "sampling": sampled,
        "sampling's gradient": torch.autograd.grad(sampled.sum(), points)[0],
    }


def _agree(a: Tensor, b: Tensor) -> bool:
    return a.shape == b.shape and torch.allclose(a, b, atol=1e-4)
