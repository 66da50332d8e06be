"""The launcher computes what the reference interpreter does, for every op that a `require` may hold."""

import ctypes
import struct
from pathlib import Path

import numpy as np

from harness import execute, heddle, run

INTEGERS = ["i8", "u16", "i32", "u32", "i64", "u64"]
FLOATS = {"f16": "u16", "bf16": "u16", "f32": "u32", "f64": "u64"}
STORED = {"f8e4m3": "u8", "f8e5m2": "u8", "f8e4m3fnuz": "u8", "f8e5m2fnuz": "u8"}
SHARED = ["x + y", "x - y", "x * y", "x / y", "x % y", "-x", "abs(x)", "minimum(x, y)", "maximum(x, y)"]
SHARED += ["x < y ? x : y", "x <= y && x != y ? y : x", "pow(x, y)"]
ON_INTEGERS = ["x & y", "x | y", "x ^ y", "~x", "x << y", "x >> y", "cdiv(x, y)", "bitwise_count(x)"]
ON_FLOATS = ["fmin(x, y)", "fmax(x, y)", "arctan2(x, y)", "copysign(x, y)", "fma(x, y, x)"]
LIBRARY = (
    "floor ceil rint sqrt rsqrt exp exp2 log log2 log1p sin cos tanh erf erfc expm1 log10 sinh cosh tan arcsin arccos"
)
ON_FLOATS += [f"{name}(x)" for name in LIBRARY.split()]

INTEGER_PAIRS = [(7, 2), (-7, 2), (7, -2), (5, 0), (-(2**63), -1), (-(2**31), -1), (2**40 + 3, 33), (-3, 64), (-1, 7)]
INTEGER_PAIRS += [(2**60 + 2**36 + 1, 3), (-(2**60 + 2**52 + 1), 1)]  # just past a tie of f32, and of bf16
FLOAT_PAIRS = [(2.5, -0.7), (-1e-7, 3.0), (465.0, 1e30), (np.nan, 1.0), (-0.0, 0.0), (-np.inf, 2.0), (65520.0, 0.5)]
FLOAT_PAIRS += [(1 + 2**-11, 1 + 2**-8), (-3e9, 1e19), (5.5, -0.0), (-7.0, np.inf)]


def as_bits(value):
    return f"isnan(f64({value})) ? u64(1) : bitcast(f64({value}), u64)"


def expressions():
    """Each gives a u64, from the i64s a and b or the f64s p and q."""
    for t in INTEGERS:
        yield from (f"(fn(x, y) => u64({form}))({t}(a), {t}(b))" for form in SHARED + ON_INTEGERS)
        yield f"u64({t}(p))"
        yield from (as_bits(f"{to}({t}(a))") for to in ("f32", "bf16"))
    for t in FLOATS:
        yield from (as_bits(f"(fn(x, y) => {form})({t}(p), {t}(q))") for form in SHARED + ON_FLOATS)
    for t, bits in (FLOATS | STORED).items():
        yield f"isnan(p) ? u64(1) : u64(bitcast({t}(p), {bits}))"
        yield as_bits(f"bitcast({bits}(a), {t})")


def test_the_launcher_agrees_with_the_reference(folder):
    forms = list(expressions())
    scalars = "a: i64, b: i64, p: f64, q: f64"
    stores = "\n".join(f"Y[{i}] = {form};" for i, form in enumerate(forms))
    requires = "\n".join(f"require which != {i} || ({form}) == wanted;" for i, form in enumerate(forms))
    Path("terms.tile").write_text(f"kernel terms({scalars}, wanted: u64, which: i32) {{\n{requires}\n}}")
    heddle("terms.tile", "-tsm_80", "-oterms.c")
    checked = [
        "-Wall",
        "-Wextra",
        "-Werror",
        "-fsanitize=undefined,float-cast-overflow",
        "-fsanitize-undefined-trap-on-error",
    ]
    execute("cc", *checked, "-shared", "-fPIC", "terms.c", "-o", "libterms.so", "-ldl", "-lpthread")
    accepts = ctypes.CDLL("./libterms.so").terms_entry
    accepts.restype = ctypes.c_char_p

    reference = f"kernel k({scalars}, Y: out u64[{len(forms)}]) {{ grid i in 0..1 {{ {stores} }} }}"
    for (a, b), (p, q) in zip(INTEGER_PAIRS, FLOAT_PAIRS, strict=True):
        for i, wanted in enumerate(run(reference, "--on=ref", a=a, b=b, p=p, q=q)["Y"].tolist()):
            verdicts = [accepts(struct.pack("qqddQiPi", a, b, p, q, wanted ^ flip, i, 0, 0)) for flip in (0, 1)]
            assert verdicts[0] and not verdicts[1], (forms[i], a, b, p, q, hex(wanted))
