"""The shapes of the `out` tensors that a call leaves out. They may be PyTorch's symbolic sizes."""

import functools
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

from ._arrays import _TYPES

Formula = Callable[[Sequence[Any]], Any]  # of a call's values


def extreme(name: str, plain: Any, a: Any, b: Any) -> Any:
    """A plain comparison of symbolic sizes would tie the graph to its outcome."""
    torch = sys.modules.get("torch")
    return plain(a, b) if torch is None or (type(a) is int and type(b) is int) else getattr(torch, name)(a, b)


OPS: dict[str, Any] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs", "pow", "eq", "ne", "lt", "le")},
    "div": lambda a, b: a // b if b else 0,
    "cdiv": lambda a, b: -(-a // b) if b else 0,
    "mod": lambda a, b: a % b if b else 0,
    "min": functools.partial(extreme, "sym_min", min),
    "max": functools.partial(extreme, "sym_max", max),
    "shl": lambda a, b: a * 2**b,
    "shr": lambda a, b: a // 2**b,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "cast": operator.pos,
    "select": lambda condition, a, b: a if condition else b,
}


def packing(parameter: Any, axis: int) -> int:
    """The elements in each item of an array."""
    return max(8 // _TYPES[parameter["type"]][0], 1) if axis == len(parameter["shape"]) - 1 else 1


class Output:
    """An `out` parameter. The launch checks what is made, so a fault here cannot give a wrong answer."""

    def __init__(self, parameters: Sequence[Any], index: int) -> None:
        self.parameters, self.own = parameters, parameters[index]
        self.name, self.element, self.filled = self.own["name"], self.own["type"], self.own["filled"]
        self.formulas = [self.dimension(axis) for axis in range(len(self.own["shape"]))]
        # Most dimensions are simply those of inputs.
        of_inputs = {
            size: (i, axis)
            for i, each in enumerate(parameters)
            for axis, size in enumerate(each["shape"] or ())
            if isinstance(size, str) and each["access"] != "out" and packing(each, axis) == 1
        }
        is_plain = _TYPES[self.element][0] >= 8 and all(str(size) in of_inputs for size in self.own["shape"])
        self.copied = [of_inputs[size] for size in self.own["shape"]] if is_plain else None

    def shape(self, values: Sequence[Any]) -> list[Any]:
        """A tensor that is left out is None."""
        if self.copied:
            try:
                return [values[i].shape[axis] for i, axis in self.copied]
            except IndexError:
                pass
        return [formula(values) for formula in self.formulas]

    def dimension(self, axis: int) -> Formula:
        expression, items = self.own["shape"][axis], packing(self.own, axis)
        if items > 1:
            expression = ["div", expression, items]
        # The launch has the better words for a negative dimension.
        is_size = isinstance(expression, str) and all(each["name"] != expression for each in self.parameters)
        return self.formula(expression if is_size else ["max", expression, 0])

    def formula(self, expression: Any) -> Formula:
        if isinstance(expression, int):
            return lambda _: expression
        if isinstance(expression, str):
            return self.reader(expression)
        if expression is None or expression[0] not in OPS:
            return lambda _: self.refuse("its shape is not plain arithmetic on integers")
        op, operands = OPS[expression[0]], [self.formula(each) for each in expression[1:]]
        return lambda values: op(*(operand(values) for operand in operands))

    def reader(self, name: str) -> Formula:
        for i, each in enumerate(self.parameters):
            if each["name"] == name:
                return functools.partial(self.read_scalar, i)
        places = [
            (i, axis, len(each["shape"]), packing(each, axis))
            for i, each in enumerate(self.parameters)
            for axis, dimension in enumerate(each["shape"] or ())
            if dimension == name
        ]

        def read(values: Sequence[Any]) -> Any:
            for i, axis, rank, items in places:
                if values[i] is None:
                    continue
                if len(shape := values[i].shape) != rank:
                    raise ValueError(
                        f"{self.parameters[i]['name']} has the shape {(*shape,)}, but needs {rank} dimension(s)"
                    )
                return shape[axis] * items
            return self.refuse(f"no other argument gives the size {name}")

        return read

    def read_scalar(self, i: int, values: Sequence[Any]) -> Any:
        if not hasattr(values[i], "__index__"):
            raise TypeError(f"{self.parameters[i]['name']} must be an integer, not {values[i]!r}")
        return values[i]

    def refuse(self, why: str) -> Any:
        raise TypeError(f"{self.name} must be passed, since {why}")
