"""Each workload's data, its right answer, and the calls that compete on it."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch.nn import functional

from peers.specs import GEMM, TritonSpec

from ..compile_peer import triton_spec
from ..workloads import Workload

Tensor = Any
Call = Callable[[], Tensor]  # enqueues the work, and returns the tensor that will hold the result
HEAD, EPSILON = 128, 1e-5


@dataclass(frozen=True)
class Contest:
    flops: float  # or 0, for a streaming kernel
    bytes: float
    arguments: list[Any]  # Heddle's; the result is the last
    answer: Call
    tolerance: float
    peers: dict[str, Call]


class Contests:
    """A method for each of the workloads' `peer`."""

    def __init__(self, workload: Workload, target: str, device: str) -> None:
        self.workload, self.device = workload, device
        self.tuned_for = target if target in GEMM else "gfx942" if target.startswith("gfx") else "sm_80"
        self.vendor = "hipBLAS" if target.startswith("gfx") else "cuBLAS"

    def random(self, dtype: Any, *shape: int) -> Tensor:
        return torch.randn(shape, dtype=dtype, device=self.device)

    def triton(
        self, grid: Callable[[dict[str, Any]], tuple[int, ...]], result: Tensor, *arguments: Any
    ) -> dict[str, Call]:
        """Its forms that need no allocator for descriptors."""

        def call(spec: TritonSpec) -> Tensor:
            module, name = spec.kernel.split(".")
            kernel = getattr(importlib.import_module(f"peers.{module}"), name)
            kernel[grid(spec.config)](*map(triton_argument, spec.types, arguments), **spec.config)
            return result

        forms = [form for form in self.workload.triton_forms(self.tuned_for) if "devtma" not in form]
        return {f"Triton {form}": partial(call, triton_spec(form, self.tuned_for)) for form in forms}

    def gemm(self, m: int, n: int, k: int) -> Contest:
        a, by_columns, c = (self.random(torch.bfloat16, *shape) for shape in [(m, k), (n, k), (m, n)])
        stored = by_columns if self.workload.name == "gemm_nt" else by_columns.T.contiguous()
        b = stored.T if stored is by_columns else stored
        peers: dict[str, Call] = {self.vendor: lambda: torch.matmul(a, b, out=c)}
        peers |= self.triton(lambda tile: (m // tile["BM"] * (n // tile["BN"]),), c, a, by_columns, c, m, n, k)
        return Contest(2 * m * n * k, 0, [a, stored, c], lambda: a.float() @ b.float(), 2**-7, peers)

    def attn(self, batch: int, heads: int, length: int) -> Contest:
        q, k, v, o = (self.random(torch.bfloat16, batch, heads, length, HEAD) for _ in range(4))
        causal, scale = "CAUSAL" in self.workload.constants, HEAD**-0.5

        def one_head(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            scores = q.float() @ k.float().T * scale
            if causal:
                scores.masked_fill_(torch.ones_like(scores, dtype=torch.bool).triu(1), -torch.inf)
            return scores.softmax(-1) @ v.float()

        def answer() -> Tensor:
            return torch.stack([*map(one_head, q.flatten(0, 1), k.flatten(0, 1), v.flatten(0, 1))]).view(o.shape)

        def pytorch(backend: str) -> Tensor:
            attention = importlib.import_module("torch.nn.attention")
            with attention.sdpa_kernel(getattr(attention.SDPBackend, backend)):
                return functional.scaled_dot_product_attention(q, k, v, is_causal=causal)

        peers: dict[str, Call] = {"PyTorch flash": partial(pytorch, "FLASH_ATTENTION")}
        if self.vendor == "cuBLAS" and self.device == "cuda":
            peers["PyTorch cuDNN"] = partial(pytorch, "CUDNN_ATTENTION")
        rows = (tensor.view(-1, HEAD) for tensor in (q, k, v, o))
        peers |= self.triton(lambda tile: (length // tile["BM"], batch * heads), o, *rows, length, scale)
        flops = 4 * batch * heads * length * length * HEAD / (2 if causal else 1)
        return Contest(flops, 0, [q, k, v, scale, o], answer, 2**-4, peers)

    def softmax(self, rows: int, columns: int) -> Contest:
        x, y = (self.random(torch.float32, rows, columns) for _ in range(2))
        peers: dict[str, Call] = {"PyTorch": lambda: x.softmax(-1), **self.triton(lambda _: (rows,), y, x, y)}
        return Contest(0, 8 * rows * columns, [x, y], lambda: x.softmax(-1), 1e-4, peers)

    def rmsnorm(self, rows: int, columns: int) -> Contest:
        x, y, gain = (self.random(torch.bfloat16, *shape) for shape in [(rows, columns), (rows, columns), (columns,)])

        def answer() -> Tensor:
            return x.float() * (x.float().square().mean(-1, keepdim=True) + EPSILON).rsqrt() * gain.float()

        peers: dict[str, Call] = {"PyTorch": lambda: functional.rms_norm(x, (columns,), gain, EPSILON)}
        peers |= self.triton(lambda _: (rows,), y, x, gain, y, EPSILON)
        return Contest(0, 4 * rows * columns, [x, gain, EPSILON, y], answer, 2**-6, peers)

    def vadd(self, size: int) -> Contest:
        """All update y in place, with a factor of 1."""
        x, y = (self.random(torch.float32, size) for _ in range(2))
        peers: dict[str, Call] = {"PyTorch": lambda: y.add_(x)}
        peers |= self.triton(lambda tile: (size // tile["BLOCK"],), y, x, y, y, size)
        return Contest(0, 12 * size, [1.0, x, y], lambda: x + y, 1e-6, peers)

    def transpose(self, rows: int, columns: int) -> Contest:
        x, y = self.random(torch.bfloat16, rows, columns), self.random(torch.bfloat16, columns, rows)
        peers: dict[str, Call] = {"PyTorch": lambda: y.copy_(x.T)}
        peers |= self.triton(lambda tile: (rows // tile["BM"], columns // tile["BN"]), y, x, y, rows, columns)
        return Contest(0, 4 * rows * columns, [x, y], lambda: x.T.float(), 0, peers)


def triton_argument(kind: str, value: Any) -> Any:
    if not kind.startswith("tensordesc"):
        return value
    box = [int(width) for width in kind[kind.index("[") + 1 : kind.index("]")].split(",")]
    return importlib.import_module("triton.tools.tensor_descriptor").TensorDescriptor.from_tensor(value, box)
