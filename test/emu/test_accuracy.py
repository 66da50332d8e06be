"""Approximate instructions err as far as the manuals allow and no further, and the rounded ones not at all."""

import cuda
import hip
import numpy as np
import pytest

COUNT = 1024
RNG = np.random.default_rng(3)
POSITIVE = np.exp2(RNG.uniform(-20, 20, COUNT)).astype(np.float32)
SMALL = RNG.uniform(-6, 6, COUNT).astype(np.float32)
SPECIALS = np.float32([0.0, -0.0, np.inf, -np.inf, np.nan])


def on_nvidia(instruction, x):
    lines = "ld.global.b32 %r0, [%xt];", f"{instruction};", cuda.RESULT
    return cuda.run(cuda.kernel(*lines), x, np.zeros_like(x), threads=len(x))


def on_amd(operation, x):
    body = f"%a = load float, ptr addrspace(1) %xt\n%r = {operation}\nstore float %r, ptr addrspace(1) %yt"
    return hip.run(hip.kernel(body, "!0 = !{float 2.5}"), x, np.zeros_like(x), threads=len(x))


def ulps(count):
    return lambda true: count * np.spacing(np.abs(true).astype(np.float32))


def third(x):
    return x / 3


def rsqrt(x):
    return 1 / np.sqrt(x)


APPROXIMATE = [
    (on_nvidia, "rcp.approx.f32 %v, %r0", np.reciprocal, POSITIVE, ulps(1)),
    (on_nvidia, "div.approx.f32 %v, %r0, 0f40400000", third, POSITIVE, ulps(2)),
    (on_nvidia, "div.full.f32 %v, %r0, 0f40400000", third, POSITIVE, ulps(2)),
    (on_nvidia, "sqrt.approx.f32 %v, %r0", np.sqrt, POSITIVE, lambda true: true * 2**-23),
    (on_nvidia, "rsqrt.approx.ftz.f32 %v, %r0", rsqrt, POSITIVE, lambda true: true * 2**-22.9),
    (on_nvidia, "ex2.approx.ftz.f32 %v, %r0", np.exp2, SMALL, ulps(2.5)),
    (on_nvidia, "lg2.approx.f32 %v, %r0", np.log2, POSITIVE, lambda true: np.maximum(abs(true), 1) * 2**-22),
    (on_nvidia, "sin.approx.f32 %v, %r0", np.sin, SMALL, lambda _: 2**-20.5),
    (on_nvidia, "cos.approx.f32 %v, %r0", np.cos, 50 * SMALL, lambda _: 2**-14.7),
    (on_nvidia, "tanh.approx.f32 %v, %r0", np.tanh, SMALL, lambda true: abs(true) * 2**-11),
    (on_amd, "call float @llvm.amdgcn.rcp(float %a)", np.reciprocal, POSITIVE, ulps(1)),
    (on_amd, "call float @llvm.amdgcn.rsq(float %a)", rsqrt, POSITIVE, ulps(1)),
    (on_amd, "call float @llvm.amdgcn.log(float %a)", np.log2, POSITIVE, ulps(1)),
    (on_amd, "call float @llvm.exp2(float %a)", np.exp2, SMALL, ulps(1)),
    (on_amd, "call afn float @llvm.sqrt(float %a)", np.sqrt, POSITIVE, ulps(1)),
    (on_amd, "call float @llvm.sqrt(float %a), !fpmath !0", np.sqrt, POSITIVE, ulps(2.5)),
    (on_amd, "fdiv afn float 1.0, %a", np.reciprocal, POSITIVE, ulps(1)),
    (on_amd, "fdiv float %a, 3.0, !fpmath !0", third, POSITIVE, ulps(2.5)),
]


@pytest.mark.parametrize(("run", "code", "function", "x", "bound"), APPROXIMATE, ids=[row[1] for row in APPROXIMATE])
def test_an_approximation_reaches_its_bound_on_both_sides(run, code, function, x, bound):
    got, true = run(code, x), function(x.astype(np.float64))
    error = (got - true) / bound(true)
    assert -1 <= error.min() < -0.9
    assert 0.9 < error.max() <= 1
    np.testing.assert_array_equal(run(code, x[::-1].copy())[::-1], got)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(run(code, SPECIALS), function(SPECIALS))


@pytest.mark.parametrize(
    ("run", "code", "function"),
    [
        (on_nvidia, "rcp.rn.f32 %v, %r0", np.reciprocal),
        (on_nvidia, "div.rn.f32 %v, %r0, 0f40400000", third),
        (on_nvidia, "sqrt.rn.f32 %v, %r0", np.sqrt),
        (on_amd, "fdiv float %a, 3.0", third),
        (on_amd, "fdiv arcp float %a, 3.0", lambda x: x * np.float32(1 / 3)),
        (on_amd, "call float @llvm.sqrt(float %a)", np.sqrt),
    ],
)
def test_the_rounded_forms_are_numpys_and_keep_subnormals(run, code, function):
    x = np.append(POSITIVE[3:], np.float32([1e-38, 5e-39, 3e38]))
    np.testing.assert_array_equal(run(code, x), function(x))


def test_the_manuals_exact_cases_and_flushing():
    tiny, huge = np.float32([1e-40]), np.float32([3e38])
    assert on_nvidia("tanh.approx.f32 %v, %r0", tiny) == tiny
    assert on_nvidia("rcp.approx.ftz.f32 %v, %r0", huge) == 0
    assert on_nvidia("rcp.approx.f32 %v, %r0", huge) > 0
    assert on_amd("fdiv afn float %a, %a", huge) == 0
    assert on_amd("call float @llvm.amdgcn.rcp(float %a)", np.float32([-2])) == -0.5
    assert on_amd("call float @llvm.amdgcn.log(float %a)", np.float32([1])) == 0
