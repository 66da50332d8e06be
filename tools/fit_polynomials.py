"""Prints backend/common/polynomials.h: the coefficients behind the math functions. Needs mpmath.

Each polynomial has the lowest degree at which its weighted error is a fraction of the type's precision. The fit
is least squares on Chebyshev nodes, reweighted by Lawson's rule so that it approaches the minimax one.
"""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass

import mpmath as mp

mp.mp.prec = 256
NODES = 96
TURN_WORDS = 40


@dataclass
class Fit:
    name: str
    meaning: str
    function: Callable[[mp.mpf], mp.mpf]
    weight: Callable[[mp.mpf], mp.mpf]  # how much of an error here reaches the result, relative to it
    low: float
    high: float
    spare_bits: int = 2


def odd_tail(function: Callable[[mp.mpf], mp.mpf]) -> Callable[[mp.mpf], mp.mpf]:
    return lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def scaled_erfc(x: mp.mpf) -> mp.mpf:
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


def fits(erf_centre: float, erf_limit: float, erfc_limit: float) -> list[Fit]:
    return [
        Fit("exp2", "2^f = 1 + f P(f)", lambda f: (2**f - 1) / f, abs, -0.501, 0.501),
        Fit("atanh", "atanh(s) = s + s^3 P(s^2)", odd_tail(mp.atanh), abs, 0, 0.0295, 8),
        Fit("sin", "sin(r) = r + r^3 P(r^2)", odd_tail(mp.sin), abs, 0, 0.617),
        Fit("cos", "cos(r) = 1 + r^2 P(r^2)", lambda z: (mp.cos(mp.sqrt(z)) - 1) / z, abs, 0, 0.617),
        Fit("tanh", "tanh(x) = x + x^3 P(x^2), below 5/8", odd_tail(mp.tanh), abs, 0, 0.391),
        Fit("erf", "erf(x) = x + x P(x^2), below 1", lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1, mp.exp, 0, 1, -1),
        Fit(
            "erfc",
            f"1 - erf(x) = 2^P(x - {erf_centre}), from 1 to {erf_limit}",
            lambda t: mp.log(mp.erfc(t + erf_centre), 2),
            lambda t: mp.erfc(t + erf_centre),
            1 - erf_centre,
            erf_limit - erf_centre,
        ),
        Fit("expm1", "e^r - 1 = r + r^2 P(r)", lambda r: (mp.expm1(r) - r) / r**2, abs, -0.347, 0.347),
        Fit("asin", "asin(s) = s + s^3 P(s^2), up to 1/2", odd_tail(mp.asin), abs, 0, 0.25),
        Fit("atan", "atan(t) = t + t^3 P(t^2), up to 1", odd_tail(mp.atan), abs, 0, 1),
        Fit(
            "erfcx",
            f"(1 + 2 x) e^(x^2) erfc(x) = 1 + P((x - 4) / (x + 4)), from 0 to {erfc_limit}",
            lambda t: scaled_erfc(4 * (1 + t) / (1 - t)) - 1,
            lambda _: 1,
            -1,
            (erfc_limit - 4) / (erfc_limit + 4),
        ),
    ]


def approximate(fit: Fit, terms: int) -> tuple[list[mp.mpf], mp.mpf]:
    middle, radius = mp.mpf(fit.high + fit.low) / 2, mp.mpf(fit.high - fit.low) / 2
    nodes = [middle + radius * mp.cos(mp.pi * (i + 0.5) / NODES) for i in range(NODES)]
    rows = [[fit.weight(x) * x**k for k in range(terms)] for x in nodes]
    wanted = [fit.weight(x) * fit.function(x) for x in nodes]
    emphasis = [mp.mpf(1)] * NODES
    for _ in range(6):
        columns = list(zip(*rows, strict=True))
        stressed = [[e * a for e, a in zip(emphasis, column, strict=True)] for column in columns]
        normal = [[mp.fdot(a, b) for b in columns] for a in stressed]
        coefficients = list(mp.lu_solve(mp.matrix(normal), mp.matrix([mp.fdot(a, wanted) for a in stressed])))
        errors = [abs(mp.fdot(row, coefficients) - y) for row, y in zip(rows, wanted, strict=True)]
        emphasis = [e * error / max(errors) for e, error in zip(emphasis, errors, strict=True)]
    return coefficients, max(errors)


def array(declaration: str, items: list[str]) -> str:
    body = textwrap.fill(", ".join(items) + ",", 110, initial_indent="    ", subsequent_indent="    ")
    return f"static const {declaration}[] = {{\n{body}\n}};"


def table(fit: Fit, suffix: str, precision: int) -> str:
    terms = 2
    while True:
        coefficients, error = approximate(fit, terms)
        if error < mp.mpf(2) ** -(precision + fit.spare_bits):
            break
        terms += 1
    with mp.workprec(precision):
        digits = [f"{float(+c):.{9 if precision == 24 else 17}g}" for c in coefficients]
    return f"// {fit.meaning}\n" + array(f"double {fit.name}_{suffix}", digits)


def main() -> None:
    print("// Coefficients, lowest degree first. Made by tools/fit_polynomials.py.")
    print("#ifndef HEDDLE_BACKEND_POLYNOMIALS_H\n#define HEDDLE_BACKEND_POLYNOMIALS_H\n")
    print("#include <stdint.h>\n\n// clang-format off")
    for suffix, precision, erf_limit, erfc_limit in (("f32", 24, 4, 10.1), ("f64", 53, 6, 27.3)):
        for fit in fits(1, erf_limit, erfc_limit):
            print(table(fit, suffix, precision))
        print()
    with mp.workprec(32 * TURN_WORDS + 64):
        bits = int(mp.ldexp(1 / (2 * mp.pi), 32 * (TURN_WORDS - 2)))
    words = [f"0x{bits >> 32 * i & 0xFFFFFFFF:08x}" for i in reversed(range(TURN_WORDS))]
    print("// 1 / (2 pi) in fixed point, with the point after the second word")
    print(array("uint32_t turns_per_radian", words))
    print("// clang-format on\n\n#endif")


if __name__ == "__main__":
    main()
