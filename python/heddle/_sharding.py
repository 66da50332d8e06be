"""Tells DTensor how a kernel's tensors may be sharded."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from torch.distributed.tensor import Partial, Replicate, Shard
from torch.distributed.tensor.experimental import register_sharding

if TYPE_CHECKING:
    from ._kernel import Kernel, Parameter


def placement(parameter: "Parameter", size: str | None, is_summed: bool) -> Any:
    """Of a tensor, when the ranks share out that size; with no size, each does all of the work."""
    if parameter.shape is None:
        return None
    axes = [
        axis for axis, names in enumerate(parameter.shape) if size in ([names] if isinstance(names, str) else names)
    ]
    if len(axes) > 1 or (axes and parameter.shape[axes[0]] != size):
        raise ValueError(f"{parameter.name} cannot be sharded along {size}, which must be just one of its dimensions")
    if size is None or parameter.access != "out":
        return Shard(axes[0]) if axes else Replicate()
    if is_summed == bool(axes):
        verb, way = ("has", "summed") if axes else ("lacks", "split")
        raise ValueError(f"the output {parameter.name} {verb} the size {size}, so that cannot be {way}")
    return Partial() if is_summed else Shard(axes[0])


def declare_sharding(kernel: "Kernel", split: Sequence[str], summed: Sequence[str]) -> None:
    """Only the op that makes its outputs is declared: DTensor may move an argument, and a write to it would be lost."""
    parameters = kernel._parameters
    if not kernel._outs or any(each.access == "inout" for each in parameters):
        raise TypeError(f"{kernel.__name__} cannot be sharded: it needs an `out` tensor, and may have no `inout` one")
    for size in (*split, *summed):
        if not any(size in (each.shape or ()) for each in parameters) or any(size == each.name for each in parameters):
            raise ValueError(f"{kernel.__name__} has no size {size}")
    ways = [(None, False), *((size, False) for size in split), *((size, True) for size in summed)]
    rules = [
        [[placement(parameters[i], *way) for i in side] for side in (kernel._outs, kernel._inputs)] for way in ways
    ]

    def strategies(*args: Any) -> Any:
        return [(outputs, inputs + [None] * (len(args) - len(inputs))) for outputs, inputs in rules]

    register_sharding(kernel._in_torch().ops.op(kernel._outs))(strategies)
