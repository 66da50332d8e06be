"""Builds a kernel with many expressions, each stored to a tensor of its own and compared with NumPy's value."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from harness import run
from language.elements import cast, fraction_bits, is_float


@dataclass(frozen=True)
class Freedom:
    """How a result may differ from NumPy's. The reference is held to `ulps`; the rest are a GPU's freedoms."""

    ulps: float = 0
    relative: float = 0
    absolute: float = 0
    unspecified: Any = False  # which lanes may hold anything
    alternative: Any = None  # other values that are right too
    zero_sign: bool = False  # whether either zero will do, on the reference too


NONE, ZERO_SIGN = Freedom(), Freedom(zero_sign=True)


@dataclass(frozen=True)
class Expectation:
    what: str
    type: str
    want: Any
    freedom: Freedom

    def wrong(self, got: Any, on: str) -> Any:
        want, free = self.want, self.freedom
        right = got == want
        if not is_float(self.type):
            return ~right
        if not (free.zero_sign or free.ulps):
            right &= np.signbit(got) == np.signbit(want)
        right |= np.isnan(got) & np.isnan(want)
        size = np.abs(want.astype(np.longdouble))
        allowed = free.ulps * 2.0 ** -fraction_bits(self.type) * size
        if on != "ref":
            allowed = allowed + free.relative * size + free.absolute
            right |= free.unspecified
            right |= free.alternative is not None and got == free.alternative
        if free.ulps:
            right |= np.isfinite(want) & (np.abs(got.astype(np.longdouble) - want) <= allowed)
        return ~right


@dataclass
class Kernel:
    rng: np.random.Generator
    grid: str = "_ in 0..1"
    at: str | None = None  # the subscripts of each store; by default, all of each dimension
    items: list[str] = field(default_factory=list)  # before the kernel
    params: list[str] = field(default_factory=list)
    body: list[str] = field(default_factory=list)
    arguments: dict[str, Any] = field(default_factory=dict)
    expectations: dict[str, Expectation] = field(default_factory=dict)

    def given(self, declaration: str, value: Any) -> Any:
        self.params.append(declaration)
        self.arguments[declaration.split(":")[0]] = value
        return value

    def do(self, *statements: str) -> None:
        self.body.extend(statements)

    def leaves(self, name: str, t: str, want: Any, freedom: Freedom = NONE, what: str = "") -> None:
        """The tensor `name` must end up as `want`."""
        self.expectations[name] = Expectation(what or name, t, cast(want, t), freedom)

    def expect(self, expression: str, t: str, want: Any, freedom: Freedom = NONE, at: str | None = None) -> None:
        """The expression must have element type `t` and the value `want`."""
        name, rank = f"out{len(self.expectations)}", np.ndim(want)
        want = np.atleast_1d(want)
        self.params.append(f"{name}: out {t}{list(want.shape)}")
        subscripts = at or self.at or ", ".join(":" * rank) or "0"
        self.do(f"{name}[{subscripts}] = typed({expression}, {t});")
        self.leaves(name, t, want, freedom, expression)

    def source(self) -> str:
        lines = ["fn typed(x, T) { require x.dtype == T; return x; }", *self.items]
        lines += [f"kernel test({', '.join(self.params)}) {{", f"grid {self.grid} {{", *self.body, "}", "}", ""]
        return "\n".join(lines)

    def faults(self, on: str, target: str) -> list[str]:
        assert self.expectations
        outputs = run(self.source(), f"--on={on}", "-t", target, **self.arguments)
        faults = []
        for name, expected in self.expectations.items():
            got = outputs[name]
            assert got.shape == expected.want.shape
            with np.errstate(all="ignore"):
                wrong = np.argwhere(expected.wrong(got, on))
            if len(wrong):
                at = tuple(wrong[0].tolist())
                inputs = {n: v[at].item() for n, v in self.arguments.items() if np.shape(v) == got.shape}
                where = f"{len(wrong)} wrong; at {at} {inputs}"
                faults.append(f"{expected.what}: {where} got {got[at]!r}, want {expected.want[at]!r}")
        return faults


CASES: dict[str, Callable[[], Kernel]] = {}
Filler = Callable[..., None]


def case(*variants: str) -> Callable[[Filler], Filler]:
    """Registers a function that fills in a kernel, once for each variant, which it takes as more arguments."""

    def register(fill: Filler, words: list[str]) -> None:
        name = "-".join([fill.__name__, *words])

        def make() -> Kernel:
            kernel = Kernel(np.random.default_rng(zlib.crc32(name.encode())))
            with np.errstate(all="ignore"):
                fill(kernel, *words)
            return kernel

        CASES[name] = make

    def decorate(fill: Filler) -> Filler:
        for variant in variants or [""]:
            register(fill, variant.split())
        return fill

    return decorate
