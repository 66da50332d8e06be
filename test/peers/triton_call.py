"""A call of a Triton kernel with the arguments of a GEMM, for the host's time that it takes."""

import types
from collections.abc import Callable

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def gemm(A, B, C, M, N, K, BLOCK: tl.constexpr):
    tl.store(C + tl.arange(0, BLOCK), tl.load(A) * tl.load(B) + M + N + K)


def use_idle_driver() -> None:
    """Triton asks PyTorch for the device and the stream, and that has no GPU."""
    from triton.backends.nvidia.driver import CudaDriver

    driver = CudaDriver()
    driver.get_current_device, driver.get_current_stream = int, int
    driver.get_current_target = types.MethodType(lambda _: GPUTarget("cuda", 90, 32), driver)
    triton.runtime.driver.set_active(driver)


def call_of(A, B, C) -> Callable[[], object]:
    if not A.is_cuda:
        use_idle_driver()
    return lambda: gemm[(1,)](A, B, C, 128, 128, 128, BLOCK=128)
