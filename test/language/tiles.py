"""Built-ins across lanes: shapes, reductions, scans and products, on full axes and on short spans."""

from typing import Any

import numpy as np

from language.elements import BYTE_FLOATS, EXACT, FLOATS, INTEGERS, cast, edges, is_float, small
from language.kernel import ZERO_SIGN, Freedom, Kernel, case

CLOSE = Freedom(ulps=2, relative=1e-6)


def short_tile(k: Kernel, name: str, t: str, x: Any, widths: tuple[int, int] = (16, 48)) -> Any:
    """Binds `name` to `x` on the spans m and n, which end inside the tensor. Returns `x`."""
    if "rows" not in k.arguments:
        k.given("rows: i32", x.shape[0])
        k.given("columns: i32", x.shape[1])
        k.do(f"let (m, n) = (span(rows, {widths[0]}), span(columns, {widths[1]}));")
    beyond = cast(np.full(widths, np.nan if is_float(t) else 99), t)
    beyond[: x.shape[0], : x.shape[1]] = x
    k.given(f"{name.upper()}: {t}{list(widths)}", beyond)
    k.do(f"let {name} = {name.upper()}[m, n];")
    return x


def summed(t: str) -> str:
    return "f32" if t in ("f16", "bf16") else "i32" if t in ("bool", "i8", "i16", "u8", "u16") else t


@case(*INTEGERS, *FLOATS)
def reductions(k: Kernel, t: str) -> None:
    x = short_tile(k, "x", t, small(t, k.rng, 13, 37, top=60)).astype(np.float64)
    e = short_tile(k, "e", t, k.rng.choice(edges(t), (13, 37)))
    for axis, at in ((0, "n"), (1, "m"), (None, "0")):
        given = "" if axis is None else f", axis={axis}"
        k.expect(f"sum(x{given})", summed(t), x.sum(axis), ZERO_SIGN, at)
        k.expect(f"mean(x{given})", "f64" if t == "f64" else "f32", x.mean(axis), CLOSE, at)
        k.expect(f"argmax(x{given})", "i32", x.argmax(axis), at=at)
        for name in ["max", "min", "nanmax", "nanmin"]:
            k.expect(f"{name}(e{given})", t, getattr(np, name)(e, axis), ZERO_SIGN, at)
    k.expect("argmax(e, 1)", "i32", e.argmax(1), at="m")
    k.expect("argmin(e, axis=0)", "i32", e.argmin(0), at="n")
    k.expect("max(x, axis=-1, keepdims=true)", t, x.max(-1, keepdims=True), at="m, :")
    k.expect("cumsum(x, 0)", summed(t), x.cumsum(0), ZERO_SIGN, "m, n")
    k.expect("cumsum(x, axis=1)", summed(t), x.cumsum(1), ZERO_SIGN, "m, n")


@case()
def bool_reductions(k: Kernel) -> None:
    x = short_tile(k, "x", "bool", k.rng.random((13, 37)) < 0.05)
    for axis, at in ((0, "n"), (1, "m")):
        k.expect(f"any(x, {axis})", "bool", x.any(axis), at=at)
        k.expect(f"all(!x, {axis})", "bool", (~x).all(axis), at=at)
        k.expect(f"sum(x, {axis})", "i32", x.sum(axis), at=at)
        k.expect(f"cumsum(x, {axis})", "i32", x.cumsum(axis), at="m, n")
    k.expect("any(x) && !all(x)", "bool", True)


@case("i16", "u32", "f32")
def empty_reductions(k: Kernel, t: str) -> None:
    short_tile(k, "x", t, small(t, k.rng, 3, 0))
    low, high = (-np.inf, np.inf) if is_float(t) else (np.iinfo(EXACT[t]).min, np.iinfo(EXACT[t]).max)
    for name, identity in {"max": low, "nanmax": low, "min": high, "nanmin": high}.items():
        k.expect(f"{name}(x, 1)", t, np.full(3, identity), at="m")
    k.expect("sum(x, 1)", summed(t), np.zeros(3), at="m")
    k.expect("argmax(x, 1) + argmin(x, 1)", "i32", np.zeros(3), at="m")
    k.expect("all(x > 0) && !any(x > 0)", "bool", True)
    if is_float(t):
        k.expect("nanmax(full((m, 5), nan), 1)", t, np.full(3, low), at="m")
        k.expect("nanmin(full((m, 5), nan), 1)", t, np.full(3, high), at="m")


@case("3 5", "13 37", "70 130")
def general_reductions(k: Kernel, rows: str, columns: str) -> None:
    shape = int(rows), int(columns)
    widths = shape[0] + 2, shape[1] + 3
    a, b = (short_tile(k, name, "i32", k.rng.integers(-9, 9, shape, np.int32) | 1, widths) for name in "ab")
    k.items.append("fn compose(p, q) { return (p[0] * q[0], p[1] * q[0] + q[1]); }")
    for axis, at in ((0, "n"), (1, "m")):
        k.expect(f"reduce(a, {axis}, 1, fn(p, q) => p * q)", "i32", a.prod(axis, np.int32), at=at)
        k.do(f"let both = reduce((a, f32(b)), {axis}, (0, -inf), fn(p, q) => (p[0] ^ q[0], maximum(p[1], q[1])));")
        k.expect("both[0]", "i32", np.bitwise_xor.reduce(a, axis), at=at)
        k.expect("both[1]", "f32", b.max(axis), at=at)
        k.expect(
            f"reduce(a, {axis}, -99, fn(p, q) {{ if p > q {{ return p; }} return q; }})", "i32", a.max(axis), at=at
        )
        for step in (1, -1):
            state, lines = np.int32(0), []
            for factor, term in zip(np.moveaxis(a, axis, 0)[::step], np.moveaxis(b, axis, 0)[::step]):
                state = state * factor + term
                lines.append(state)
            scan = f"scan((a, b), {axis}, (1, 0), compose, reverse={str(step < 0).lower()})[1]"
            k.expect(scan, "i32", np.stack(lines[::step], axis), at="m, n")
    k.expect("take(a, rows - 1, 0)", "i32", a[-1], at="n")
    k.expect("take(f16(b), columns / 2, axis=1)", "f16", b[:, shape[1] // 2], at="m")


@case("bool", "i8", "f16", "f32", "i64")
def shapes(k: Kernel, t: str) -> None:
    x = k.given(f"X: {t}[6, 8, 20]", small(t, k.rng, 6, 8, 20, top=1 if t == "bool" else 100))
    k.do("let x = X[:, :, :];", "let y = x[2, :, :];")
    y = x[2]
    wants = {
        "y.T": y.T,
        "x.T": x.T,
        "transpose(x, (1, 2, 0))": x.transpose(1, 2, 0),
        "x[1..4, 3, 7..19]": x[1:4, 3, 7:19],
        "x[5, 7, 19]": x[5, 7, 19],
        "y[:, new, :]": y[:, None],
        "broadcast_to(y[3, :], (5, 20))": np.broadcast_to(y[3], (5, 20)),
        "broadcast_to(y[:, 4..5], (3, 8, 7))": np.broadcast_to(y[:, 4:5], (3, 8, 7)),
        "reshape(x, (48, 20))": x.reshape(48, 20),
        "reshape(x, (15, 64))": x.reshape(15, 64),
        "reshape(y.T, (160,))": y.T.reshape(160),
        "concatenate((y, x[0, 0..3, :], y), 0)": np.concatenate((y, x[0, :3], y), 0),
        "concatenate((y, x[4, :, 0..12]), axis=1)": np.concatenate((y, x[4, :, :12]), 1),
        "stack((y, x[0, :, :]))": np.stack((y, x[0])),
        "stack((y, x[0, :, :], y), axis=2)": np.stack((y, x[0], y), 2),
        f"zeros((3, 5), {t})": np.zeros((3, 5)),
        "ones(y.shape, dtype=y.dtype)": np.ones_like(y),
        "full((2, 3), X[1, 2, 3])": np.full((2, 3), x[1, 2, 3]),
    }
    for expression, want in wants.items():
        k.expect(expression, t, want)


@case()
def short_shapes(k: Kernel) -> None:
    x = short_tile(k, "x", "f32", small("f32", k.rng, 13, 37))
    padded = np.pad(x, ((0, 3), (0, 11)), constant_values=-1)
    k.expect("pad(x, -1)", "f32", padded)
    k.expect("x.T", "f32", x.T, at="n, m")
    k.expect("sum(x[:, new, :] * x[new, :, :], 2)", "f32", x @ x.T, ZERO_SIGN, "m, m")
    k.expect("sum(ones((m, n)))", "f32", x.size)
    k.expect("sum(x + ones((16, 48)))", "f32", (x + 1).sum())
    k.expect("sum(exp2(x * 0), 1)", "f32", np.full(13, 37), CLOSE, "m")
    k.expect(
        "index(m)[:, new] * 100 + index(n + 5)", "i32", np.add.outer(np.arange(13) * 100, np.arange(5, 42)), at="m, n"
    )
    k.expect("reshape(stack((x, -x, x, x), axis=2), (m, n, 2, 2))[:, :, 0, 1]", "f32", -x, at="m, n")
    k.expect("pad(concatenate((x[new, :, :], x[new, :, :]), 0), -1)", "f32", np.stack((padded, padded)))
    k.expect("i32(len(x.shape))", "i32", 2)


@case("f16", "bf16", "tf32", "f32", "f64", "i8", "u8", "i16", "i32", *BYTE_FLOATS)
def products(k: Kernel, t: str) -> None:
    wide = "f64" if t == "f64" else "f32" if is_float(t) else "i32"
    top = 4 if is_float(t) else 127
    a = short_tile(k, "a", t, small(t, k.rng, 50, 37, top=top), (64, 64)).astype(np.float64)
    b = k.given(f"B: {t}[64, 24]", small(t, k.rng, 64, 24, top=top)).astype(np.float64)
    k.expect("a @ B[n, :]", wide, a @ b[:37], ZERO_SIGN, "m, :")
    k.expect("a.T @ B[m, :] + 1", wide, a.T @ b[:50] + 1, ZERO_SIGN, "n, :")
    k.expect("a @ a.T", wide, a @ a.T, ZERO_SIGN, "m, m")
    k.expect("B[0..3, 0..5] @ B[0..5, 7..8]", wide, b[:3, :5] @ b[:5, 7:8], ZERO_SIGN)


@case("u32", "i64", "u64")
def wide_integer_products(k: Kernel, t: str) -> None:
    """The sums have the operands' type, and wrap in it."""
    a = short_tile(k, "a", t, k.rng.choice(edges(t), (20, 9)), (32, 16))
    b = k.given(f"B: {t}[16, 24]", k.rng.choice(edges(t), (16, 24)))
    k.expect("a @ B[n, :]", t, a @ b[:9], at="m, :")
    k.expect("a @ a.T + 1", t, a @ a.T + 1, at="m, m")
    k.expect("i32(a @ a.T)", "i32", (a @ a.T).astype(np.int32), at="m, m")


@case()
def full_precision_products(k: Kernel) -> None:
    """Through a permutation, each result is one product, which keeps every bit of its operand."""
    order = np.eye(32)[k.rng.permutation(32)]
    for t in ("f32", "f64"):
        x = k.given(f"X_{t}: {t}[64, 32]", cast(k.rng.standard_normal((64, 32)), t))
        k.given(f"P_{t}: {t}[32, 32]", cast(order, t))
        k.expect(f"X_{t}[:, :] @ P_{t}[:, :]", t, x @ order)


@case("i8", "u16", "i32", "u64", "bf16", "f32")
def sums_of_edges(k: Kernel, t: str) -> None:
    """Integers wrap, and infinities and NaN spread, in whatever order they are added."""
    pool = cast([1, -2, 0.5, 3] * 9 + [np.inf, -np.inf, np.nan], t) if is_float(t) else edges(t)
    x = short_tile(k, "x", t, k.rng.choice(pool, (13, 9)))
    wide = EXACT[summed(t)]
    k.expect("sum(x, 1)", summed(t), x.sum(1, wide), ZERO_SIGN, "m")
    k.expect("cumsum(x, 1)", summed(t), x.cumsum(1, wide), ZERO_SIGN, "m, n")
    k.expect("sum(x, axis=(1, 0), keepdims=true)", summed(t), x.sum(None, wide, keepdims=True), ZERO_SIGN)
    k.expect("all(x, 1)", "bool", x.all(1), at="m")
    k.expect("any(x[:, :, new], -1)", "bool", x != 0, at="m, n")
    k.expect("size(x) + 1000 * size(x, 0)", "i32", x.size + 13000)
    if is_float(t):
        k.expect("mean(x, 1)", "f32", x.mean(1), CLOSE, "m")
    if t in ("i8", "i32", "bf16", "f32"):
        wide = np.float64 if is_float(t) else np.int64
        products = (x.astype(wide)[:, None] * x.astype(wide)).sum(2)
        k.expect("x @ x.T", "f32" if is_float(t) else "i32", products, ZERO_SIGN, "m, m")


@case("bool", "i8", "f16", "f64")
def takes(k: Kernel, t: str) -> None:
    x = short_tile(k, "x", t, k.rng.choice(edges(t), (13, 37)))
    lanes = k.given("lanes: i64[6]", np.array([0, 36, -1, -37, 5, 5]))
    k.expect("take(x, lanes[:], 1)", t, np.take(x, lanes, 1), at="m, :")
    k.expect("take(x, -rows, 0)", t, np.take(x, -13, 0), at="n")
    k.expect("take(x, rows, 0)", t, np.zeros(37), at="n")
    k.expect("take(x, u64(-rows), 0)", t, np.zeros(37), at="n")
