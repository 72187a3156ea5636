"""Stopwatches for the speed notebook, and the floor that a whole step is held against."""

import copy
import time
from collections.abc import Callable
from itertools import accumulate

import torch
from torch import Tensor, nn

from cfa_core.model import Network

Job = Callable[[], object]


def seconds(*jobs: Job, budget: float = 0.3) -> list[float]:
    """Each job's best time. They take turns, so that a busy moment slows them all alike, for about
    `budget` seconds each. A job that is over the budget at once is not run again."""
    times: list[list[float]] = [[] for _ in jobs]
    while due := [n for n, own in enumerate(times) if sum(own) < budget and len(own) < 50]:
        for n in due:
            start = time.perf_counter()
            jobs[n]()
            if torch.cuda.is_initialized():
                torch.cuda.synchronize()
            times[n].append(time.perf_counter() - start)
    return [min(own) for own in times]


def peak_bytes(job: Job, device: torch.device) -> int:
    """The most that tensors made by the job hold at one time."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        job()
        return torch.cuda.max_memory_allocated(device) - before
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        job()
    assert profile.kineto_results
    events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    return max(accumulate(event.nbytes() for event in sorted(events, key=lambda e: e.start_ns())))


class Floor(nn.Module):
    """A network's convolutions alone: plain ones in place of the deformable, no norms, no loss."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = copy.deepcopy(network)
        for parent in list(self.network.modules()):
            for name, layer in parent.named_children():
                if isinstance(layer, nn.BatchNorm2d | nn.GroupNorm):
                    setattr(parent, name, nn.Identity())
        self.plain = nn.ModuleList(copy.deepcopy(network.head.generate_conv) for _ in range(2))

    def forward(self, images: Tensor) -> Tensor:
        net, head, outputs = self.network, self.network.head, []
        for level in net.pyramid(net.backbone(net.normalize(images))):
            classes, points = head.class_tower(level), head.point_tower(level)
            outputs += [head.generate_conv(points), self.plain[0](classes), self.plain[1](points)]
        return torch.stack([output.mean() for output in outputs]).sum()


def graphed(job: Job, device: torch.device) -> Job:
    """On a GPU, the job as one CUDA graph, which leaves out Python and the cost of launches."""
    if device.type != "cuda":
        return job
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            job()
    with torch.cuda.graph(graph, stream=stream):
        job()
    return graph.replay
