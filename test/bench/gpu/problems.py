"""The sizes that each workload is timed at. This module does not import PyTorch."""

from dataclasses import dataclass

from ..workloads import WORKLOADS, Workload


@dataclass(frozen=True)
class Problem:
    name: str  # of a workload
    sizes: tuple[int, ...]
    rehearsed: tuple[int, ...]  # sizes for the emulator

    @property
    def workload(self) -> Workload:
        return next(workload for workload in WORKLOADS if workload.name == self.name)


# The most telling come first, in case time runs out.
PROBLEMS = [
    Problem("gemm", (4096, 4096, 4096), (256, 512, 128)),
    Problem("attention", (2, 16, 8192), (1, 2, 256)),
    Problem("causal", (2, 16, 8192), (1, 2, 256)),
    Problem("gemm", (8192, 8192, 8192), (512, 256, 64)),
    Problem("gemm_nt", (4096, 4096, 4096), (256, 512, 128)),
    Problem("softmax", (32768, 4096), (3, 4096)),
    Problem("rmsnorm", (65536, 4096), (3, 4096)),
    Problem("axpy", (1 << 27,), (4096,)),
    Problem("transpose", (16384, 16384), (128, 192)),
]
