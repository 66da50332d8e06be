"""What `run time` times: the table's workloads, and what only a GPU can tell. It imports neither PyTorch nor Triton."""

import functools
import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from calibrate.problems import width

from ..speed import catalog
from ..speed.catalog import bf16, f32
from ..speed.rivals import steering
from ..speed.workload import Workload

SDPA_BACKENDS = ["FLASH_ATTENTION", "CUDNN_ATTENTION"]
# Each size of the first is ragged. The rows of the second are not even aligned, so it takes the general entry.
RAGGED, UNALIGNED = (3000, 1000, 5000), (4095, 4097, 4099)


@dataclass(frozen=True)
class Problem:
    workload: Workload
    flops: float = 0  # where there is a usual way to count them
    libraries: list[tuple[str, str, dict[str, Any]]] = field(default_factory=list)  # maker, function and constants
    aligned: bool = True

    @property
    def bytes(self) -> int:
        return sum(math.prod(tensor.shape) * width(tensor.element) for tensor in self.workload.tensors.values())


def copy(name: str, n: int) -> Problem:
    workload = Workload(name, "test/bench/gpu/copy.tile", {"N": n}, f32("X Y", n), lambda _: [])
    return Problem(workload, libraries=[("driver", "copy", {})])


def fixed_gemm(m: int, n: int, k: int) -> Workload:
    """The same product from a source that names its widths, so that they can be swept."""
    return replace(catalog.auto_gemm(m, n, k), name=f"gemm_nt-{m}x{n}x{k}", source="test/bench/gemm_nt.tile")


def odd_gemm(m: int, n: int, k: int) -> Problem:
    """Triton's kernels mask only the rows."""
    workload = replace(catalog.auto_gemm(m, n, k), candidates=lambda _: [])
    return replace(problem_of(workload), aligned=k % 8 == n % 8 == 0)


def decode_step(workload: Workload) -> Workload:
    """An estimate needs no tensors here, but a launch does. These have the sizes that llama.tile defaults to."""
    layers, length, words = (int(workload.sizes[name]) for name in ("L", "S", "VOCABULARY"))
    known = f32("cos sin", length, 32) | bf16("table", words, 576) | bf16("unembed", 1, words, 576)
    known |= f32("attention_gain mlp_gain", layers, 576) | f32("last_gain", 1, 576) | f32("logits", words)
    known |= bf16("qkv", layers, 960, 576) | bf16("output", layers, 576, 576) | bf16("K V", layers, 3, length, 64)
    return replace(workload, tensors=known | bf16("gate up", layers, 1536, 576) | bf16("down", layers, 576, 1536))


def with_modest_scales(workload: Workload) -> Workload:
    """A random byte would be a scale of up to 2^127."""
    rng, known = np.random.default_rng(0), workload.tensors
    scales = {name: steering(rng.integers(124, 130, known[name].shape), "u8") for name in ("sa", "sb")}
    return replace(workload, tensors=known | scales)


def problem_of(workload: Workload) -> Problem:
    sizes = workload.sizes
    if workload.family in ("attention", "causal"):
        causal = workload.family == "causal"
        backends = [{"backend": backend, "is_causal": causal} for backend in SDPA_BACKENDS]
        flops = (2 if causal else 4) * math.prod(workload.tensors["Q"].shape) * sizes["S"]
        return Problem(workload, flops, [("PyTorch", "scaled_dot_product_attention", each) for each in backends])
    if workload.family == "decode_step":
        return Problem(decode_step(workload))
    if workload.family == "scaled_gemm":
        workload = with_modest_scales(workload)
    flops = 2 * sizes.get("M", 0) * sizes.get("N", 0) * sizes.get("K", 0)
    is_plain_gemm = workload.family in ("auto_gemm", "gemm_nt", "skinny")
    return Problem(workload, flops, [("PyTorch", "matmul", {})] * is_plain_gemm)


@functools.cache
def problems(rehearsal: bool) -> dict[str, Problem]:
    """By name. The most telling come first, in case time runs out."""
    if rehearsal:
        chosen = [copy("copy", 1 << 14), problem_of(fixed_gemm(128, 256, 128)), odd_gemm(33, 77, 91)]
        chosen += map(problem_of, catalog.small_workloads())
    else:
        chosen = [copy("copy", 1 << 28), copy("launch", 1024), problem_of(fixed_gemm(4096, 4096, 4096))]
        chosen += map(
            problem_of, sorted(catalog.workloads(), key=lambda each: each.family not in ("attention", "causal"))
        )
        chosen += [problem_of(fixed_gemm(*sizes)) for sizes in [(8192, 8192, 8192), (1000, 4096, 4096)]]
        chosen += [odd_gemm(*RAGGED), odd_gemm(*UNALIGNED)]
    return {problem.workload.name: problem for problem in chosen}
