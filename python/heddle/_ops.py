"""A kernel's custom ops: one for each set of `out` tensors that calls leave out, which it then makes and returns.

An op's name depends only on the program and its constants, so it is the same in every process.
"""

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch.autograd import forward_ad

from ._arrays import _checked_units, _scalar_argument
from ._foreign import refuse_scalar_gradients, results
from ._gradients import forbid_gradients, no_gradient

if TYPE_CHECKING:
    from ._torch import TorchKernel

LIBRARY = torch.library.Library("heddle", "FRAGMENT")
DEFINED: dict[str, "Op"] = {}
LOCK = threading.Lock()


class Ops:
    def __init__(self, eager: "TorchKernel") -> None:
        self.eager, self.kernel = eager, eager.kernel
        self.overloads: dict[tuple[int, ...], Any] = {}
        self.op(())
        self.op(self.kernel._outs)

    def name_of(self, made: tuple[int, ...]) -> str:
        """Defines the op if it is new."""
        name = f"{self.kernel.__name__}_{self.eager.variants.identity[:12]}"
        name += "".join(f"_{self.kernel._parameters[i].name}" for i in made)
        with LOCK:
            if name not in DEFINED:
                DEFINED[name] = Op(self.eager, name, made)
            DEFINED[name].eager = self.eager  # An earlier load's imports may have moved or changed since.
        return name

    def op(self, made: tuple[int, ...]) -> Any:
        if made not in self.overloads:
            self.overloads[made] = DEFINED[self.name_of(made)].overload
        return self.overloads[made]

    def dispatch(self, values: Sequence[Any], made: tuple[int, ...], max_units: int) -> Any:
        refuse_scalar_gradients(self.kernel, values)
        given = [plain(self.kernel._parameters[i], values[i]) for i in self.kernel._in_order if i not in made]
        return self.op(made)(*given, _checked_units(max_units))


def plain(parameter: Any, value: Any) -> Any:
    """The dispatcher takes fewer kinds of number than a kernel does, and would not name the parameter."""
    if parameter.shape is not None or isinstance(value, int | float | torch.SymInt | torch.SymFloat | torch.SymBool):
        return value
    number = _scalar_argument(value)
    if number.type not in (b"f64", b"i64", b"u64"):
        raise TypeError(f"{parameter.name} must be a number, not {number.type.decode()}")
    return number.real if number.type == b"f64" else int(value)


class Op:
    def __init__(self, eager: "TorchKernel", name: str, made: tuple[int, ...]) -> None:
        self.eager, self.kernel, self.made = eager, eager.kernel, made
        self.given = [i for i in self.kernel._in_order if i not in made]
        LIBRARY.define(f"{name}{self.schema()}", tags=(torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides))
        self.overload = getattr(torch.ops.heddle, name).default
        LIBRARY.impl(name, self.run, "CompositeExplicitAutograd")
        LIBRARY.impl(name, self.watch, "Autograd", with_keyset=True)
        torch.library.register_fake(self.overload, self.fake, lib=LIBRARY)

    def schema(self) -> str:
        words = []
        for keyword, i in self.kernel._keywords.items():
            parameter = self.kernel._parameters[i]
            kind = "Scalar" if parameter.shape is None else "Tensor" if parameter.access == "in" else f"Tensor(a{i}!)"
            words += [f"{kind} {keyword}, "] if i in self.given else []
        return f"({''.join(words)}int max_units=0) -> ({', '.join('Tensor' for _ in self.made)})"

    def unpack(self, args: Sequence[Any]) -> tuple[list[Any], Any]:
        """A value for each parameter, and one of the tensors."""
        values: list[Any] = [None] * len(self.kernel._parameters)
        for i, value in zip(self.given, args):
            values[i] = value
        return values, next(value for value in values if isinstance(value, torch.Tensor))

    def run(self, *args: Any) -> Any:
        values, first = self.unpack(args)
        if not (first.is_cuda or first.is_cpu):
            raise ValueError(f"the tensors of {self.kernel.__name__} are on {first.device}, where no kernel can run")
        return self.eager.run(values, first, self.made, args[-1] if len(args) > len(self.given) else 0)

    def fake(self, *args: Any) -> Any:
        from ._torch import DTYPES

        values, first = self.unpack(args)
        names = {values[i].device: self.kernel._parameters[i].name for i in self.eager.tensors if i in self.given}
        if len(names) > 1:
            places = ", ".join(f"{name} on {device}" for device, name in names.items())
            raise ValueError(f"the tensors are on different devices: {places}")
        if not self.made:
            return None
        outputs = self.eager.variants.for_shapes(values, self.eager.target_for(first)).outputs
        return results([first.new_empty(outputs[i].shape(values), dtype=DTYPES[outputs[i].element]) for i in self.made])

    def watch(self, keys: Any, *args: Any) -> Any:
        """Stands where autograd would, and marks all that the kernel writes as having no gradient."""
        name, tensors = self.kernel.__name__, [each for each in args if isinstance(each, torch.Tensor)]
        if forward_ad._current_level >= 0 and any(forward_ad.unpack_dual(each).tangent is not None for each in tensors):
            raise RuntimeError(no_gradient(name))
        sources = [each for each in tensors if each.requires_grad] if torch.is_grad_enabled() else []
        forbid_gradients(name, [value for i, value in zip(self.given, args) if i in self.eager.written], sources)
        with torch._C._AutoDispatchBelowAutograd():
            made = self.overload.redispatch(keys & torch._C._after_autograd_keyset, *args)
        forbid_gradients(name, [made] if isinstance(made, torch.Tensor) else made or [], sources)
        return made
