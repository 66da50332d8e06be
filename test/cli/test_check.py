"""The verdicts of `heddle check`: on sound kernels, on planted answers, and on kernels that it cannot judge."""

import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from harness import execute, heddle

ROWS = "grid m in tiles(M, 64)"


def check(source, *words, status=0, env=None, **arrays):
    Path("k.tile").write_text(source)
    for name, array in arrays.items():
        np.save(f"{name}.npy", array)
    files = [f"{name}={name}.npy" for name in arrays]
    return heddle("check", "k.tile", "--seeds=1", *words, *files, status=status, env=env)


def each_lane(body, outputs="Y: out f32[N]"):
    return f"kernel k(X: f32[N], {outputs}) {{ grid i in tiles(N, 64) {{ {body} }} }}"


def chain(t, layers, output, last):
    return f"""kernel k(X: {t}[M, 64], W: {t}[64, 64], Y: out {output}[M, 64]) {{ {ROWS} {{
        var h = X[m, :];
        for _layer in 0..{layers} {{ h = {t}(tanh(h @ W[:, :] * 0.15)); }}
        Y[m, :] = {last}; }} }}"""


QUANTIZER = f"""kernel k(X: f16[M, 256], Q: out i8[M, M]) {{
    {ROWS}, n in tiles(M, 64) {{ Q[m, n] = i8(rint(X[m, :] @ X[n, :].T * 0.3)); }} }}"""
SOUND = {
    "a quantizer": (QUANTIZER.replace("0.3", "3"), "-tgfx942 M=512"),
    "a long scan": (
        "kernel k(A: f32[N], C: out f32[N]) { grid i in tiles(N, 262144) { C[i] = cumsum(A[i] * A[i], 0); } }",
        "N=262144",
    ),
    "many atomics": (each_lane("atomic_add(Y[index(i) % 2], X[i] * X[i]);", "Y: inout f32[2]"), "N=100000"),
    "a deep chain": (chain("bf16", 24, "f32", "h"), "M=128"),
    "a deep chain, quantized": (chain("f16", 24, "i8", "i8(rint(f32(h) * 100))"), "M=128"),
    "a deep chain, rectified": (chain("f16", 24, "f32", "maximum(f32(h), 0)"), "M=128"),
    "a deep chain of tf32": (chain("tf32", 8, "f32", "f32(h)"), "M=64 -tsm_80"),
    "what a fused multiply leaves": (each_lane("Y[i] = X[i] * 0.1 - max(X[i] * 0.1);"), "N=1000"),
    "a cancellation": (each_lane("Y[i] = exp(X[i] * 0.001) - 1;"), "N=1000"),
    "NaN in half of the lanes": (each_lane("Y[i] = log(X[i]);"), "N=1000"),
    "an output that is stored in part": (each_lane("if X[0] > 9 || i.start > 0 { Y[i] = X[i]; }"), "N=200"),
    "a blank that is read and dropped": (
        each_lane("if X[0] > 9 { Y[i] = X[i]; } Y[i] = where(X[i] > 9, Y[i], X[i]);"),
        "N=200",
    ),
    "a loop that ends where its rounding settles": (
        each_lane("var x = 9.0; while abs(exp(x) - 2) > 1e-6 { x -= 1 - 2 / exp(x); } Y[i] = X[i] * x;"),
        "N=1",
    ),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_kernel_passes(folder, name):
    source, words = SOUND[name]
    assert "matches the reference" in check(source, "--on=emu", *words.split()).stdout


UNJUDGED = {
    "Y[i] = X[i] / sum(sqrt(X[i]));": "are NaN or infinite, so a comparison shows nothing",
    "Y[i] = exp(X[i] + 100);": "are NaN or infinite, so a comparison shows nothing",
    "if X[0] > 9 { Y[i] = X[i]; } atomic_max(Y[i], X[i]);": "updates an element of 'Y' that nothing has stored to",
    "if X[0] > 9 { Y[i] = X[i]; } Y[i] += X[i];": "reads an element of 'Y' that nothing has stored to",
    "if X[0] > 9 { Y[i] = X[i]; } Y[i] = fmax(Y[i], X[i]);": "reads an element of 'Y' that nothing has stored to",
}


@pytest.mark.parametrize("body", UNJUDGED)
def test_an_answer_that_means_nothing_fails(folder, body):
    assert UNJUDGED[body] in check(each_lane(body), "--on=emu", "N=1000", status=1).stderr


def test_each_output_has_its_own_tolerance(folder):
    source = each_lane("Q[i] = X[i]; Y[i] = exp(X[i]);", "Q: out f8e5m2[N], Y: out f32[N]")
    tolerances = dict(re.findall(r"(\w): .*tolerance (\S+)", check(source, "--on=emu", "N=1000").stdout))
    assert float(tolerances["Q"]) == 0 < float(tolerances["Y"]) < 1e-4


def test_a_chaotic_output_is_pointed_out(folder):
    source = each_lane("var x = abs(X[i]) / 5; for _step in 0..100 { x = 3.9 * x - 3.9 * x * x; } Y[i] = x;")
    assert "rounding alone decides" in check(source, "--on=emu", "N=100").stdout


# ---- Planted answers


@pytest.fixture(scope="module")
def planting_driver(tmp_path_factory):
    where = tmp_path_factory.mktemp("planting")
    execute("cc", "-shared", "-fPIC", Path(__file__).with_name("planting_driver.c"), "-o", where / "libcuda.so.1")
    return {"LD_LIBRARY_PATH": str(where), "PLANTED": "planted"}


def changed(array, at, by):
    copy = array.copy()
    copy[at] += by
    return copy


def truncated_to_f16(array):
    rounded = array.astype(np.float16)
    return np.where(np.abs(rounded) > np.abs(array), np.nextafter(rounded, np.float16(0)), rounded)


RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal(1000, np.float32)
H = RANDOM.standard_normal((64, 256)).astype(np.float16)
PRODUCT = H.astype(float) @ H.astype(float).T
STEPS = np.rint(PRODUCT * 0.3).astype(np.int8)
FP8 = X.astype(ml_dtypes.float8_e5m2)
GEMM = (
    f"kernel k(X: f16[M, 256], C: out f16[M, M]) {{ {ROWS}, n in tiles(M, 64) {{ C[m, n] = X[m, :] @ X[n, :].T; }} }}"
)

# A kernel, its input, its right outputs, and wrong ones.
PLANTED = {
    "f32 beside fp8": (
        each_lane("Q[i] = X[i]; Y[i] = exp(X[i]);", "Q: out f8e5m2[N], Y: out f32[N]"),
        X,
        [FP8, np.exp(X)],
        [[FP8, np.exp(X) * 1.0001], [changed(FP8.view(np.uint8), 7, 1), np.exp(X)]],
    ),
    "small elements beside large ones": (
        each_lane("Y[i] = exp(X[i] * 8);"),
        X,
        [np.exp(X * 8)],
        [[np.where(X < -0.5, 0, np.exp(X * 8))], [changed(np.exp(X * 8), 3, np.nan)]],
    ),
    "exact arithmetic": (each_lane("Y[i] = X[i] + 1;"), X, [X + 1], [[np.nextafter(X + 1, np.float32(9))]]),
    "a store of zeros": (each_lane("Y[i] = X[i] - X[i];"), X, [X * 0], [[X * np.nan]]),
    "a quantizer": (QUANTIZER, H, [STEPS], [[(PRODUCT * 0.3).astype(np.int8)], [changed(STEPS, (5, 9), 1)]]),
    "a product": (
        GEMM,
        H,
        [PRODUCT.astype(np.float16)],
        [[truncated_to_f16(PRODUCT)], [changed(PRODUCT, (63, 1), 0.2).astype(np.float16)]],
    ),
}


@pytest.mark.parametrize("name", PLANTED)
def test_only_the_right_answer_passes(folder, planting_driver, name):
    source, given, right, wrongs = PLANTED[name]
    for outputs in [right, *wrongs]:
        Path("planted").write_bytes(b"".join(output.tobytes() for output in outputs))
        done = check(source, "--on=gpu", status=int(outputs is not right), env=planting_driver, X=given)
        assert ("mismatch" in done.stderr) == (outputs is not right)


def test_a_given_tolerance_replaces_the_bounds(folder, planting_driver):
    Path("planted").write_bytes((X * 1.01).tobytes())
    for tolerance, status in ((0.01, 0), (0.001, 1)):
        check(
            each_lane("Y[i] = X[i];"), "--on=gpu", f"--tolerance={tolerance}", status=status, env=planting_driver, X=X
        )
