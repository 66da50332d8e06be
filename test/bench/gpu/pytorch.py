"""The vendors' libraries as contestants, by way of PyTorch. Only a contest that needs it imports this module."""

import types
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import attention, functional

from .buffers import Buffer

Tensor = Any
Call = Callable[[], Tensor]  # enqueues the work, and returns the tensor that will hold the result


def matmul(constants: dict[str, Any], **arguments: Any) -> Call:
    """The second operand lies by columns."""
    a, b, c = filter(torch.is_tensor, arguments.values())
    return lambda: torch.matmul(a, b.T, out=c)


def scaled_dot_product_attention(
    constants: dict[str, Any], *, Q: Tensor, K: Tensor, V: Tensor, scale: float, **_: Any
) -> Call:
    backend = getattr(attention.SDPBackend, constants["backend"])

    def call() -> Tensor:
        with attention.sdpa_kernel(backend):
            return functional.scaled_dot_product_attention(Q, K, V, is_causal=constants["is_causal"], scale=scale)

    return call


FUNCTIONS: dict[str, Callable[..., Call]] = {each.__name__: each for each in (matmul, scaled_dot_product_attention)}


def as_tensor(buffer: Buffer, rehearsal: bool) -> Tensor:
    """The buffer itself; or in a rehearsal, since PyTorch does not run on the emulator, a copy on the host."""
    if rehearsal:
        raw = torch.frombuffer(bytearray(buffer.read().tobytes()), dtype=torch.uint8)
    else:
        interface = buffer.__cuda_array_interface__ | {"shape": (buffer.size,), "typestr": "|u1"}
        raw = torch.as_tensor(types.SimpleNamespace(__cuda_array_interface__=interface), device="cuda")
    return raw.view(getattr(torch, buffer.dtype.name)).view(buffer.shape)


def prepare(
    function: str, constants: dict[str, Any], arguments: dict[str, Any], rehearsal: bool
) -> tuple[Call, Callable[[], bytes]]:
    """Returns the launch, and one that also gives its result's bytes. The first call, which is slow, is made here."""
    tensors = {
        name: as_tensor(each, rehearsal) if isinstance(each, Buffer) else each for name, each in arguments.items()
    }
    call = FUNCTIONS[function](constants, **tensors)
    call()
    return call, lambda: call().contiguous().view(torch.uint8).cpu().numpy().tobytes()
