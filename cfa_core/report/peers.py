"""The same jobs done by other libraries, each in its fastest form that we know, for comparison."""

from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import shapely
import torch
from torch import Tensor

from cfa_core.data.classes import DOTA_CLASSES


def shapely_hulls(points: np.ndarray) -> np.ndarray:
    return shapely.convex_hull(shapely.linestrings(points))


def shapely_ciou(points: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The value alone: Shapely has no gradient."""
    hulls, polygons = shapely_hulls(points), shapely.polygons(boxes)
    shared = shapely.area(shapely.intersection(hulls, polygons))
    joint = shapely.area(hulls) + shapely.area(polygons) - shared
    region = shapely.area(shapely_hulls(np.concatenate([points, boxes], 1)))
    return shared / joint - 1 + joint / region


def shapely_pairwise_iou(points: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    hulls, polygons = shapely_hulls(points), shapely.polygons(boxes)
    i, j = shapely.STRtree(polygons).query(hulls, predicate="intersects")
    shared = shapely.area(shapely.intersection(hulls[i], polygons[j]))
    ious = np.zeros((len(hulls), len(polygons)), np.float32)
    ious[i, j] = shared / (shapely.area(hulls)[i] + shapely.area(polygons)[j] - shared)
    return ious


def opencv_rectangles(points: np.ndarray) -> list:
    return [cv2.minAreaRect(shape) for shape in points]


def opencv_nms(rectangles: list, scores: np.ndarray, threshold: float) -> np.ndarray:
    return np.ravel(cv2.dnn.NMSBoxesRotated(rectangles, scores.tolist(), 0.0, threshold))


def devkit_map(detections: Path, labels: Path) -> float:
    """By the `dotadevkit` package, which is DOTA's own evaluator with its compiled IoU."""
    from dotadevkit.evaluate.task1 import voc_eval

    classes = [name for name in DOTA_CLASSES if (detections / f"Task1_{name}.txt").exists()]
    with TemporaryDirectory() as folder:
        names = Path(folder) / "names.txt"
        names.write_text("\n".join(file.stem for file in labels.glob("*.txt")))
        paths = str(detections / "Task1_{}.txt"), str(labels / "{}.txt"), str(names)
        return float(np.mean([voc_eval(*paths, name, 0.5, True)[2] for name in classes]))


# For each job, mmcv's header and its kernel.
MMCV_KERNELS = {
    "ciou": ("convex_iou_cuda_kernel.cuh", "convex_giou_cuda_kernel<float>"),
    "pairwise": ("convex_iou_cuda_kernel.cuh", "convex_iou_cuda_kernel<float>"),
    "rectangle": ("min_area_polygons_cuda.cuh", "min_area_polygons_cuda_kernel<float>"),
}
# Takes the place of the header through which those kernels include all of torch.
_PRELUDE = """
#define CUDA_1D_KERNEL_LOOP(i, n) if (int i = blockIdx.x * blockDim.x + threadIdx.x; i < (n))
#define NULL 0
"""


def mmcv_source(job: str) -> str:
    """A kernel's source from the installed `mmcv-lite`, which need not be importable."""
    package = find_spec("mmcv")
    assert package and package.origin
    header = Path(package.origin).parent / "ops/csrc/common/cuda" / MMCV_KERNELS[job][0]
    lines = header.read_text().splitlines()
    return _PRELUDE + "\n".join(line for line in lines if not line.startswith("#include"))


class MmcvKernel:
    """One of the CUDA kernels that the released CFA trains with."""

    def __init__(self, job: str) -> None:
        import cupy

        name, options = MMCV_KERNELS[job][1], ("--std=c++17",)
        module = cupy.RawModule(code=mmcv_source(job), options=options, name_expressions=[name])
        self.kernel = module.get_function(name)

    def __call__(self, inputs: list[Tensor], columns: int) -> Tensor:
        """Float32 shapes -> [rows, columns], on the default stream."""
        rows, block = len(inputs[0]), 256
        out = torch.zeros((rows, columns), device=inputs[0].device)
        counts = [np.int32(len(shapes)) for shapes in inputs]
        pointers = [np.uint64(tensor.data_ptr()) for tensor in (*inputs, out)]
        self.kernel((-(-rows // block),), (block,), (*counts, *pointers))
        return out
