"""Sorting, and the built-ins that pick elements by their positions."""

from typing import Any

import numpy as np

from language.elements import cast, edges, is_float, small
from language.kernel import ZERO_SIGN, Kernel, case
from language.tiles import short_tile, summed


def stable_order(x: Any, axis: int, descending: bool = False) -> Any:
    ranks = np.unique(x.astype(np.float64) if x.dtype.kind not in "iu" else x, return_inverse=True)[1].reshape(x.shape)
    return np.argsort(-ranks if descending else ranks, axis, kind="stable")


def expect_top(k: Kernel, call: str, t: str, x: Any, count: int, axis: int, at: str | None = None) -> None:
    order = stable_order(x, axis, descending=True)
    lacking = [(0, max(count - x.shape[axis], 0) * (i == axis)) for i in range(x.ndim)]
    lowest = -np.inf if is_float(t) else 0 if t == "bool" else np.iinfo(x.dtype).min
    values = np.pad(np.take_along_axis(x, order, axis), lacking, constant_values=lowest)
    k.expect(f"{call}[0]", t, values.take(range(count), axis), at=at)
    k.expect(f"{call}[1]", "i32", np.pad(order, lacking, constant_values=-1).take(range(count), axis), at=at)


@case("bool", "i8", "u32", "i64", "bf16", "f32", "f64")
def sorting(k: Kernel, t: str) -> None:
    x = short_tile(k, "x", t, k.rng.choice(edges(t), (5, 19)), (8, 24))
    k.expect("sort(x)", t, np.take_along_axis(x, stable_order(x, 1), 1), ZERO_SIGN, "m, n")
    k.expect("sort(x, 0, descending=true)", t, np.take_along_axis(x, stable_order(x, 0, True), 0), ZERO_SIGN, "m, n")
    k.expect("argsort(x, axis=0)", "i32", stable_order(x, 0), at="m, n")
    k.expect("argsort(x, descending=true)", "i32", stable_order(x, 1, True), at="m, n")
    expect_top(k, "topk(x, 3)", t, x, 3, 1, "m, :")
    expect_top(k, "topk(x, 11, axis=0)", t, x, 11, 0, ":, n")


@case()
def sorting_across_warps(k: Kernel) -> None:
    x = k.given("X: f32[1000]", small("f32", k.rng, 1000, top=200))
    k.expect("sort(X[:])", "f32", np.sort(x))
    expect_top(k, "topk(X[:], 1)", "f32", x, 1, 0)
    expect_top(k, "topk(X[:], 5)", "f32", x, 5, 0)


@case()
def the_top_of_more_than_the_registers_hold(k: Kernel) -> None:
    x = k.given("X: f32[2, N]", small("f32", k.rng, 2, 16500, top=5000))
    expect_top(k, "topk(X[:, span(N, 17000)], 3)", "f32", x, 3, 1)


@case()
def sorting_with_a_picked_width(k: Kernel) -> None:
    k.grid = "i in tiles(N)"
    x = k.given("X: i32[N, 4]", small("i32", k.rng, 21, 4, top=9))
    k.expect("sort(X[i, :])", "i32", np.sort(x), at="i, :")
    k.expect("flip(X[i, :], 1)", "i32", x[:, ::-1], at="i, :")
    expect_top(k, "topk(X[i, 0], 2)", "i32", x[:, 0], 2, 0)


@case("bool", "f16", "i32", "f64")
def picking(k: Kernel, t: str) -> None:
    x = short_tile(k, "x", t, k.rng.choice(edges(t), (13, 37)))
    i = short_tile(k, "i", "i64", k.rng.integers(-45, 45, (13, 37)))
    zero = cast(np.zeros(()), t)
    for axis, size in enumerate(x.shape):
        inside = (i >= -size) & (i < size)
        want = np.where(inside, np.take_along_axis(x, np.where(inside, i, 0), axis), zero)
        k.expect(f"take_along_axis(x, i, {axis})", t, want, at="m, n")
        k.expect(f"flip(x, {axis})", t, np.flip(x, axis), at="m, n")
    k.expect("take_along_axis(x, index(3..8)[new, :])", t, x[:, 3:8], at="m, :")
    k.expect("flip(x)", t, np.flip(x), at="m, n")
    k.expect("tril(x)", t, np.tril(x), at="m, n")
    k.expect("triu(x, rows - 15)", t, np.triu(x, -2), at="m, n")


@case("u8", "i64", "f16", "f32")
def running_products(k: Kernel, t: str) -> None:
    x = short_tile(k, "x", t, cast(k.rng.choice([1, 1, 1, 2], (13, 37)), t)).astype(np.float64)
    k.expect("prod(x, 1)", summed(t), x.prod(1), at="m")
    k.expect("cumprod(x, 0)", summed(t), x.cumprod(0), at="m, n")
    k.expect("cumprod(x, 1, reverse=true)", summed(t), x[:, ::-1].cumprod(1)[:, ::-1], at="m, n")
    k.expect("cumsum(x, 1, reverse=true)", summed(t), x[:, ::-1].cumsum(1)[:, ::-1], at="m, n")
