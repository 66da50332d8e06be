"""Uses the Python wrapper with real PyTorch, in a process of its own.

PyTorch's CUDA side does not run on the emulator. So these tensors are the CPU's, lie in pinned memory, and claim to be
a GPU's. Autograd is real.
"""

import contextlib
import ctypes
import importlib
import types
from collections.abc import Iterator
from typing import Any

from on_device import get, kernels

torch: Any = importlib.import_module("torch")
torch.Tensor.is_cuda = True
torch.cuda.device = lambda _: contextlib.nullcontext()
torch.cuda.current_stream = lambda _: types.SimpleNamespace(cuda_stream=0)


def pinned(value: float, columns: int = 8) -> Any:
    memory = (ctypes.c_float * (2 * columns)).from_address(get("cuMemAllocHost_v2", "hipHostMalloc", 8 * columns, 0))
    return torch.frombuffer(memory, dtype=torch.float32).view(2, columns).fill_(value).detach()


@contextlib.contextmanager
def refused(message: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError) as error:
        assert message in str(error), error
    else:
        raise AssertionError(f"nothing said: {message}")


def saved_values_that_are_overwritten() -> None:
    weight, whole = torch.ones(2, 8, requires_grad=True), pinned(1, 16)
    loss = (weight * whole[:, :8]).sum()
    kernels.scale(whole[:, :8], 3, pinned(0))
    loss.backward(retain_graph=True)
    kernels.scale(whole[:, 8:], 3, whole[:, :8])
    assert whole[0].tolist() == 8 * [3] + 8 * [1]
    with refused("modified by an inplace operation"):
        loss.backward()


def gradients() -> None:
    weight, y = pinned(2).requires_grad_(), pinned(0)
    with torch.no_grad():
        kernels.scale(weight, 3, y)
    assert (y == 6).all() and not y.requires_grad
    kernels.scale(weight, 4, y)
    assert (y == 8).all()
    with refused("the kernel scale has no gradient"):
        (y + weight).sum().backward()
    with refused("leaf"):
        kernels.scale(pinned(1), 5, weight)
    assert (weight == 2).all()

    base = pinned(0, 16)
    kernels.scale(weight, 1, base[:, 8:])
    with refused("the kernel scale has no gradient"):
        base.sum().backward()

    def triple(_context: Any, x: Any) -> Any:
        kernels.scale(x, 3, result := pinned(0))
        return result

    methods = {"forward": staticmethod(triple), "backward": staticmethod(triple)}
    function: Any = type("Triple", (torch.autograd.Function,), methods)
    weight.grad = None
    function.apply(weight).backward(pinned(1))
    assert (weight.grad == 3).all()


def inference() -> None:
    weight = pinned(2).requires_grad_()
    with torch.inference_mode():
        kernels.scale(weight, 3, y := pinned(0))
    assert y.is_inference() and (y == 6).all()


def views() -> None:
    x = pinned(1)
    with refused("resolve_neg"):
        kernels.scale(torch.view_as_complex(pinned(1, 2)).conj().imag[:, None], 1, pinned(0, 1))
    with refused("Y is written, but overlaps X"):
        kernels.scale(x, 2, x)
    with refused("Y is written, but overlaps itself"):
        kernels.scale(x, 2, pinned(0)[:1].expand(2, 8))


for scenario in saved_values_that_are_overwritten, gradients, inference, views:
    scenario()
