"""Loads, stores, atomics, spans and control flow."""

from typing import Any

import numpy as np

from language.elements import cast, edges, is_float, samples, small
from language.kernel import ZERO_SIGN, Kernel, case

INT_MAX = 2**31 - 1


def gathered(x: Any, *indices: Any) -> Any:
    inside = np.all(np.broadcast_arrays(*((i >= 0) & (i < n) for i, n in zip(indices, x.shape))), 0)
    return np.where(inside, x[tuple(np.clip(i, 0, n - 1) for i, n in zip(indices, x.shape))], 0)


@case("bool", "u8", "bf16", "f32", "i64")
def loads(k: Kernel, t: str) -> None:
    x = k.given(f"X: {t}[R, C]", samples(t, k.rng, 11, 40))
    i = k.given("I: i32[9]", np.array([3, -1, 10, 11, 0, 3, INT_MAX, -INT_MAX - 1, 7], np.int32))
    j = k.given("J: i64[5]", np.array([39, 40, 2**32 + 1, -(2**32), 1]))
    k.given("far: i32", INT_MAX)
    k.do("let (i, j) = (I[:], J[:]);")
    rows, columns = np.arange(16)[:, None], np.arange(64)
    k.expect("X[0..16, 0..64]", t, gathered(x, rows, columns))
    k.expect("X[(0..16) - 3, (0..64) - I[0]]", t, gathered(x, rows - 3, columns - 3))
    k.expect("X[(0..16) + far, 0..64]", t, np.zeros((16, 64)))
    k.expect("X[0..16, ((0..64) + far) + far + 2]", t, np.zeros((16, 64)))
    k.expect("X[R - 1, 0..64]", t, gathered(x, 10, columns))
    k.expect("X[0..16, 5]", t, gathered(x, rows[:, 0], 5))
    k.expect("X[R, 0]", t, 0)
    k.expect("X[1, J[2]]", t, 0)
    k.expect("X[i, 0..64]", t, gathered(x, i[:, None], columns))
    k.expect("X[0..16, j]", t, gathered(x, rows, j))
    k.expect("X[i[:, new], j]", t, gathered(x, i[:, None], j))
    k.expect("X[u8(i), u32(i)]", t, gathered(x, i.astype(np.uint8), i.astype(np.uint32)))


@case("bool", "i8", "f16", "f32", "f64")
def stores(k: Kernel, t: str) -> None:
    x = k.given(f"X: {t}[8, 32]", samples(t, k.rng, 8, 32))
    want = k.given(f"Y: inout {t}[R, C]", samples(t, k.rng, 30, 48)).copy()
    rows = k.given("I: i32[8]", np.array([20, -1, 29, 30, 17, INT_MAX, 22, 25], np.int32))
    k.given("count: i32", 5)
    k.do("let x = X[:, :];", "Y[(0..8) - 2, (0..32) + 27] = x;")
    want[:6, 27:] = x[2:, :21]
    k.do("Y[span(8..8 + count, 8), span(3..3 + count, 32)] = x;")
    want[8:13, 3:8] = x[:5, :5]
    k.do("Y[I[span(count + 2, 8)], 0..32] = x;")
    for row in (0, 2, 4, 6):
        want[rows[row], :32] = x[row]
    k.do("Y[14, 0..64] = X[1, 1];", "Y[15, count] = X[2, 2];", "Y[R - R - 1, 0] = X[0, 0];", "Y[0, C] = X[0, 0];")
    want[14], want[15, 5] = x[1, 1], x[2, 2]
    k.do("Y[0..16, (0..32) + 1] = Y[(0..16) + 1, 0..32];")
    want[:16, 1:33] = want[1:17, :32].copy()
    k.leaves("Y", t, want)


UPDATES: dict[str, Any] = {
    "add": np.add,
    "max": np.maximum,
    "min": np.minimum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


@case("i32", "u32", "i64", "u64", "f16", "bf16", "f32", "f64")
def atomics(k: Kernel, t: str) -> None:
    def values(count: int) -> Any:
        return small(t, k.rng, count) if is_float(t) else k.rng.choice(edges(t), count)

    at = k.given("at: i32[100]", k.rng.integers(-1, 12, 100, np.int32))
    v, w = k.given(f"V: {t}[100]", values(100)), k.given(f"W: {t}[16]", values(16))
    inside = (at >= 0) & (at < 11)
    for name in list(UPDATES)[: {"f16": 1, "bf16": 1, "f64": 1, "f32": 3}.get(t, len(UPDATES))]:
        want = k.given(f"to_{name}: inout {t}[11]", values(11)).copy()
        k.expect(f"atomic_{name}(to_{name}[0..16], W[:])", t, np.pad(want, (0, 5)), ZERO_SIGN)
        want = cast(UPDATES[name](want, w[:11]), t)
        k.expect(f"atomic_{name}(to_{name}[4], V[0])", t, want[4], ZERO_SIGN)
        k.do(f"atomic_{name}(to_{name}[at[:]], V[:]);")
        UPDATES[name].at(want, np.append(at[inside], 4), np.append(v[inside], v[0]))
        k.leaves(f"to_{name}", t, want, ZERO_SIGN)
    if not is_float(t):
        old = k.given(f"swapped: inout {t}[16]", values(16))
        k.expect("atomic_exchange(swapped[:], W[:])", t, old)
        k.expect("atomic_cas(swapped[:], W[:] ^ (V[0..16] & 1), V[0..16])", t, w)
        k.leaves("swapped", t, np.where(v[:16] & 1, w, v[:16]))


@case()
def spans(k: Kernel) -> None:
    ranges = [(0, 0), (5, 2), (0, 7), (-10, 15), (3, 24), (INT_MAX - 9, INT_MAX), (-INT_MAX - 1, -INT_MAX + 9)]
    k.given("bounds: i32[N, 2]", np.array(ranges, np.int32))
    k.grid, k.at = "r in 0..N", "r"
    k.do("let (lo, hi) = (bounds[r, 0], bounds[r, 1]);")
    parts = [[(start, min(start + 7, hi)) for start in range(lo, hi, 7)] for lo, hi in ranges]

    def digest(numbers: list[int]) -> int:
        return sum(number * 3**place for place, number in enumerate(reversed(numbers))) % 2**32

    for loop, step in (("{}", 1), ("reversed({})", -1)):
        k.do("var h = 0;", f"for s in {loop.format('tiles(lo..hi, 7)')} {{")
        k.do("h = (((h * 3 + s.start) * 3 + s.end) * 3 + s.size * s.width) * 3 + sum(index(s));", "}")
        want = [digest([n for a, b in p[::step] for n in (a, b, (b - a) * 7, sum(range(a, b)))]) for p in parts]
        k.expect("h", "i32", want)
        k.do("h = 0;", f"for i in {loop.format('lo..hi')} {{ h = h * 3 + i; }}")
        k.expect("h", "i32", [digest(list(range(lo, hi))[::step]) for lo, hi in ranges])
    k.expect("span(lo..hi, 7).size", "i32", [np.clip(hi - lo, 0, 7) for lo, hi in ranges])
    k.do("h = 0;", "for s in tiles(lo..hi) { h += sum(index(s) & 15); }")
    k.expect("h", "i32", [sum(i & 15 for i in range(lo, hi)) for lo, hi in ranges])


@case()
def control_flow(k: Kernel) -> None:
    def steps(n: int) -> int:
        return 0 if n == 1 else 1 + steps(3 * n + 1 if n % 2 else n // 2)

    def fibonacci(n: int) -> int:
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    numbers = k.given("X: i32[N]", np.arange(1, 20, dtype=np.int32)).tolist()
    k.grid, k.at = "r in 0..N", "r"
    k.items.append("fn factor(n) { for d in 2..n { for e in 2..n { if d * e == n { return d; } } } return n; }")
    k.items.append("fn power(x, n = 3) { return n == 0 ? 1 : x * power(x, n - 1); }")
    k.do("let x = X[r];", "var (n, steps) = (x, 0);")
    k.do("while n != 1 { n = n % 2 == 1 ? 3 * n + 1 : n / 2; steps += 1; }")
    k.expect("steps", "i32", [steps(n) for n in numbers])
    k.do("var (a, b) = (zeros((40,), i32), index(0..40));", "for i in 0..x { (a, b) = (b, a + b); }")
    k.expect("a", "i32", np.outer([fibonacci(n) for n in numbers], np.arange(40)), at="r, :")
    k.do("n = 0;", "for i in 0..100 { if i % 3 == 0 { continue; } else if i > x { break; } n += i; }")
    k.expect("n", "i32", [sum(i for i in range(n + 1) if i % 3) for n in numbers])
    k.expect("factor(x)", "i32", [next((d for d in range(2, n) if n % d == 0), n) for n in numbers])
    k.expect("power(x)", "i32", [n**3 for n in numbers])
    k.do("let now = fn() => n;", "n = 0;", "static for f in (abs, fn(v) => v * v) { n += f(-x); }")
    k.expect("now()", "i32", [n + n * n for n in numbers])
    k.given("calls: inout i32[1]", np.zeros(1, np.int32))
    k.expect("x > 5 && atomic_add(calls[0], 1) >= 0", "bool", [n > 5 for n in numbers])
    k.leaves("calls", "i32", [sum(n > 5 for n in numbers)])
    k.do("let later = async power(x, 2);")
    k.expect("await later", "i32", [n * n for n in numbers])
    k.do("if x % 2 == 0 { continue; }")
    k.expect("x", "i32", [n * (n % 2) for n in numbers])
