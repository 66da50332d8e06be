"""A kernel, as its user holds it."""

import itertools
import keyword
import sys
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _command, _foreign
from ._library import USUAL_TARGET, Source
from ._variants import Variants

if TYPE_CHECKING:
    from ._torch import TorchKernel

NUMBERS = itertools.count()
KERNELS: "weakref.WeakValueDictionary[str, Kernel]" = weakref.WeakValueDictionary()


class Parameter(NamedTuple):
    """As the source declares it."""

    name: str
    type: str
    access: str
    fixed: bool
    shape: list[str | list[str]] | None  # for each dimension: its name, or those that it mentions


def keyword_for(name: str) -> str:
    return f"{name}_" if keyword.iskeyword(name) or name in ("stream", "max_units") else name


def register_ops(key: str, is_made: tuple[bool, ...]) -> str:
    """Returns the name of a kernel's op. Dynamo runs this as it traces, and keeps the result.

    It takes no integers, which Dynamo may have made symbolic.
    """
    return KERNELS[key]._in_torch().ops.name_of(tuple(i for i, made in enumerate(is_made) if made))


# This is all that torch.compiler.assume_constant_result does, and PyTorch may not have been imported yet.
register_ops._dynamo_marked_constant = True  # type: ignore[attr-defined]


class Kernel:
    """Call it with its parameters, in order or by name. `out` tensors that are left out are made and returned."""

    __module__ = "heddle"

    def __init__(
        self,
        source: Source,
        digest: str,
        name: str,
        parameters: Sequence[Any],
        infer: Sequence[str],
        tune: Mapping[str, Sequence[str]],
    ) -> None:
        self.__name__ = name
        self._recipe = source, digest, name, parameters, infer, tune
        self._parameters = every = [Parameter(**each) for each in parameters]
        self._variants = Variants(source, digest, name, every, infer, tune)
        self._tensors = tuple(i for i, each in enumerate(every) if each.shape is not None)
        self._outs = tuple(i for i, each in enumerate(every) if each.access == "out")
        self._in_order = tuple(i for i, each in enumerate(every) if not each.fixed)
        self._inputs = tuple(i for i in self._in_order if i not in self._outs)
        self._keywords = {keyword_for(each.name): i for i, each in enumerate(every)}
        # The usual calls, which are bound at once: all of the parameters, or the inputs where those come first.
        self._full_count = len(every) if len(every) == len(self._in_order) else -1
        self._leading_count = len(self._inputs) if self._inputs == tuple(range(len(self._inputs))) else -1
        self._rest = (None,) * (len(every) - len(self._inputs))
        self._torch: TorchKernel | None = None
        self._key = str(next(NUMBERS))
        KERNELS[self._key] = self

    def __call__(self, /, *args: Any, stream: Any = None, max_units: int = 0, **named: Any) -> Any:
        values = [*args] if len(args) == self._full_count and not named else self._bind(args, named)
        if (torch := sys.modules.get("torch")) is None:
            return _foreign.call(self, values, stream, max_units)
        if torch.compiler.is_dynamo_compiling():
            return self._trace(torch, values, stream, max_units)
        return (self._torch or self._in_torch()).call(values, stream, max_units)

    def _bind(self, args: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
        """A value for each parameter; None for those that are left out."""
        if len(args) == self._leading_count and not named:
            return [*args, *self._rest]
        values: list[Any] = [None] * len(self._parameters)
        order = self._order_of(len(args), named)
        for name, value in named.items():
            values[self._keywords[name]] = value
        for i, value in zip(order, args):
            values[i] = value
        return values

    def _order_of(self, count: int, named: Mapping[str, Any]) -> tuple[int, ...]:
        """The parameters that `count` arguments stand for. If they just fill the inputs, they skip `out` tensors."""
        for name in named:
            if name not in self._keywords:
                raise TypeError(f"{self!r} has no parameter {name}")
        taken = [self._keywords[name] for name in named]
        inputs = tuple(i for i in self._inputs if i not in taken)
        if count > len(self._in_order):
            raise TypeError(f"{self!r} takes {len(self._in_order)} arguments, not {count}")
        order = inputs if count == len(inputs) else self._in_order[:count]
        for i in (*order, *inputs):
            if (i in order) == (i in taken):
                fault = "is given twice" if i in taken else "is missing"
                raise TypeError(f"{self._parameters[i].name} {fault}, in a call of {self!r}")
        return order

    def _trace(self, torch: Any, values: Sequence[Any], stream: Any, max_units: int) -> Any:
        """The call, in the plain Python that Dynamo can follow."""
        is_made = tuple([each.access == "out" and value is None for each, value in zip(self._parameters, values)])
        op = getattr(torch.ops.heddle, register_ops(self._key, is_made)).default
        given = [value for each, value, made in zip(self._parameters, values, is_made) if not (made or each.fixed)]
        if stream is None:
            return op(*given, max_units)
        with torch.cuda.stream(stream):
            return op(*given, max_units)

    def _in_torch(self) -> "TorchKernel":
        if self._torch is None:
            from ._torch import TorchKernel

            self._torch = TorchKernel(self)
        return self._torch

    @property
    def op(self) -> Any:
        """The PyTorch op that takes every parameter, and writes its arguments."""
        return self._in_torch().ops.op(())

    def with_backward(self, backward: Callable[[Any, Any, Any], Any]) -> Callable[..., Any]:
        """Returns a differentiable function from the kernel's inputs to the tensors that it writes.

        The inputs are all parameters but `out` ones; an `inout` tensor is copied first. `backward(inputs, outputs,
        gradients)` takes three tuples, and returns a gradient or None for each input.
        """
        from ._gradients import differentiable

        return differentiable(self, backward)

    def shard(self, split: Iterable[str] = (), summed: Iterable[str] = ()) -> "Kernel":
        """Lets the kernel take DTensors, by naming the sizes along which its work may be shared out.

        Along a size in `split`, each rank makes its own part of every output. Along one in `summed`, the ranks'
        outputs add up to the answer. Tensors that lack the size are replicated. Returns the kernel.
        """
        from ._sharding import declare_sharding

        declare_sharding(self, *([names] if isinstance(names, str) else list(names) for names in (split, summed)))
        return self

    def explain(self, target: str = USUAL_TARGET, **constants: object) -> str:
        """What `heddle explain` says. A notebook shows its picture too."""
        return _command.explain(self._variants.source_with(constants), self.__name__, target)

    def estimate(self, target: str = USUAL_TARGET, **values: object) -> dict[str, Any]:
        """What `heddle estimate --json` says, for these sizes and scalars. Its `seconds` is no measurement."""
        constants = {name: values.pop(name) for name in self._variants.open_names if name in values}
        return _command.estimate(self._variants.source_with(constants), self.__name__, target, values)

    @property
    def tuned(self) -> list[dict[str, str]]:
        """The values that tuning has chosen in this process, for one device and size after another."""
        return list(self._variants.chosen)

    def _repr_svg_(self) -> str:
        return _command.explain(self._variants.source_with({}), self.__name__, USUAL_TARGET).picture

    def __deepcopy__(self, memo: object) -> "Kernel":
        return self  # A module that holds a kernel may be copied, as one that holds a function may.

    def __reduce__(self) -> Any:
        return Kernel, self._recipe

    def __repr__(self) -> str:
        return f"{self.__name__}({', '.join(self._parameters[i].name for i in self._in_order)})"
