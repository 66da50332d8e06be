"""The compiled versions of a kernel: one for each place, and for the constants that are inferred or tuned."""

import functools
import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import _tuning
from ._arrays import _ELEMENTS, _TYPES, _Array
from ._library import ON_REFERENCE, Code, Source, compile_kernel

if TYPE_CHECKING:
    from ._kernel import Parameter

Timer = Callable[[Code], float | None]  # gives the seconds of a launch, if it can be timed now

PACKED = {"float4_e2m1fn_x2", *(element for element, row in _TYPES.items() if row[0] < 8)}


@functools.cache
def spelling_of(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


def constant_text(name: str, value: Any) -> str:
    """What -D takes for a number, a tuple, a type of PyTorch or NumPy, or an expression in a string."""
    if isinstance(value, str):
        return value
    if isinstance(value, tuple | list):
        return f"({''.join(f'{constant_text(name, item)},' for item in value)})"
    spelling = getattr(value, "__name__", str(value)).removeprefix("torch.")
    if spelling in _ELEMENTS:
        return _ELEMENTS[spelling]
    if spelling in ("True", "False"):
        return spelling.lower()
    if not isinstance(value, type) and hasattr(value, "__float__"):
        return str(int(value) if hasattr(value, "__index__") else float(value))
    raise TypeError(f"the constant {name} must be a number, a type, a tuple or a string, not {value!r}")


class Variants:
    """Here a call's values have `shape`, and a `dtype` or else are `_Array`s. What is left out is None."""

    def __init__(
        self,
        source: Source,
        digest: str,
        name: str,
        parameters: Sequence["Parameter"],
        infer: Sequence[str],
        tune: Mapping[str, Sequence[str]],
    ) -> None:
        self.source, self.name, self.parameters, self.tune = source, name, parameters, tune
        # Where each constant can be read: a parameter, and an axis or None for its type.
        self.inferred = {constant: places for constant in infer if (places := self.places_of(constant))}
        self.open_names = [*self.inferred, *tune]
        options = [word for word in source.options if not word.startswith("-I")]
        self.identity = hashlib.sha256(repr((digest, name, options, [*self.inferred], tune)).encode()).hexdigest()
        self.codes: dict[Any, Code] = {}
        self.chosen: list[dict[str, str]] = []

    def places_of(self, constant: str) -> list[tuple[int, int | None]]:
        tensors = [(i, each) for i, each in enumerate(self.parameters) if each.shape is not None]
        types: list[tuple[int, int | None]] = [(i, None) for i, each in tensors if each.type == constant]
        return types + [(i, each.shape.index(constant)) for i, each in tensors if each.shape and constant in each.shape]

    def source_with(self, constants: Mapping[str, object]) -> Source:
        """A tuned constant that is not given takes its first value."""
        first = {name: values[0] for name, values in self.tune.items()}
        return self.source.with_constants(first | {name: constant_text(name, x) for name, x in constants.items()})

    def key(self, values: Sequence[Any]) -> tuple[Any, ...]:
        """A quick digest of all in a call that can change its code. Only PyTorch's tensors may be given."""
        if self.tune:
            return tuple([(x.dtype, x.shape) for x in values if hasattr(x, "shape")])
        return tuple([self.read(name, values) for name in self.inferred])

    def read(self, constant: str, values: Sequence[Any]) -> Any:
        for i, axis in self.inferred[constant]:
            if (value := values[i]) is None:
                continue
            if axis is None:
                return value.spelling if isinstance(value, _Array) else value.dtype
            if len(shape := value.shape) != len(self.parameters[i].shape or ()):
                rank = len(self.parameters[i].shape or ())
                raise ValueError(f"{self.parameters[i].name} has the shape {(*shape,)}, but needs {rank} dimension(s)")
            return shape[axis] * 2 if axis == len(shape) - 1 and self.is_packed(i, value) else shape[axis]
        raise TypeError(
            f"{self.parameters[self.inferred[constant][0][0]].name} must be passed, since it gives {constant}"
        )

    def is_packed(self, i: int, value: Any) -> bool:
        spelling = value.spelling if isinstance(value, _Array) else value.dtype
        return self.parameters[i].type in PACKED or spelling_of(spelling) in PACKED

    def infer(self, values: Sequence[Any]) -> dict[str, str]:
        constants = {}
        for name, places in self.inferred.items():
            value = self.read(name, values)
            spelling = spelling_of(value) if places[0][1] is None else ""
            if spelling and spelling not in _ELEMENTS:
                raise TypeError(f"{self.parameters[places[0][0]].name} holds '{spelling}', which {name} cannot be")
            constants[name] = _ELEMENTS[spelling] if spelling else str(int(value))
        return constants

    def compiled(self, constants: Mapping[str, str], place: int, target: str) -> Code:
        key = (place, target, *constants.items())
        if key not in self.codes:
            self.codes.setdefault(key, compile_kernel(self.source_with(constants), self.name, place, target))
        return self.codes[key]

    def for_shapes(self, values: Sequence[Any], target: str) -> Code:
        """Code that knows the call's types and shapes, and is quick to make."""
        return self.compiled(self.infer(values), ON_REFERENCE, target)

    def for_call(self, values: Sequence[Any], place: int, target: str, timer: Timer | None = None) -> Code:
        constants = self.infer(values)
        if not self.tune:
            return self.compiled(constants, place, target)
        problem = _tuning.Problem(self, constants, values, place, target)
        if problem.key not in self.codes:
            choice = _tuning.choose(problem, timer)
            self.codes[problem.key] = self.compiled(constants | choice, place, target)
            self.chosen.append(choice)
        return self.codes[problem.key]
