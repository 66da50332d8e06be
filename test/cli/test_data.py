"""What `heddle run` takes for a parameter, and what it says of the rest."""

import io
import json
import struct
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from harness import heddle, run

COPY = """
const T = f64;
kernel copy(X: T[M, N], Y: out T[M, N]) { grid m in tiles(M, 4), n in tiles(N, 4) { Y[m, n] = X[m, n]; } }
"""
VALUES = np.arange(6).reshape(2, 3)


def npy(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


def safetensors(**tensors):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for key, (code, array) in tensors.items():
        header[key] = {"dtype": code, "shape": array.shape, "data_offsets": [len(data), len(data) + array.nbytes]}
        data += array.tobytes()
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def copied(name, contents, *flags, key=""):
    Path(name).write_bytes(contents)
    return run(COPY, "--on=ref", *flags, X=name + key)["Y"]


def refusal(*words, source=COPY):
    Path("k.tile").write_text(source)
    said = heddle("run", "k.tile", "--on=ref", "-o", "out", *words, status=1).stderr
    assert not Path("out").exists()
    return said


@pytest.mark.parametrize("code", ["?", "i1", "u1", "<i2", ">u2", ">i4", "<u4", "<i8", ">u8", ">f2", "<f4", ">f8", "g"])
def test_every_numeric_type_is_read(folder, code):
    array = VALUES.astype(code)
    assert np.array_equal(copied("x.npy", npy(array)), array)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_version_is_read_in_fortran_order(folder, version):
    assert np.array_equal(copied("x.npy", npy(np.asfortranarray(VALUES), version)), VALUES)


def test_data_is_converted_as_a_cast_would(folder):
    array = np.array([[1.9, -1.9, 1e9, np.nan]])
    assert copied("x.npy", npy(array), "-DT=i8").tolist() == [[1, -1, 127, 0]]
    got = copied("x.npy", npy(np.array([[1 + 2**-8, 1 + 3 * 2**-8]])), "-DT=bf16")
    assert got.dtype == np.float32 and got.tolist() == [[1, 1 + 2**-6]]


def test_bfloat16_comes_from_either_kind_of_file(folder):
    array = VALUES.astype(ml_dtypes.bfloat16)
    assert np.array_equal(copied("x.npy", npy(array), "-DT=bf16"), VALUES)
    both = safetensors(first=("I64", -VALUES), **{"layer.0:w": ("BF16", array)})
    assert np.array_equal(copied("x.safetensors", both, key=":layer.0:w"), VALUES)


def test_rank_zero(folder):
    source = "kernel k(X: f32[], s: i32, Y: out f32[]) { grid i in 0..1 { Y[] = X[] * s; } }"
    assert run(source, "--on=ref", X=np.array(1.5), s=np.array(4))["Y"][()] == 6


BAD_FILES = {
    "is empty": ("x.npy", b""),
    "is not a .npy file": ("x.npy", b"1,2,3\n4,5,6\n"),
    "is cut off inside its header": ("x.npy", npy(VALUES)[:40]),
    "needs 48 bytes of data, and it has 47": ("x.npy", npy(VALUES)[:-1]),
    "complex": ("x.npy", npy(VALUES * 1j)),
    "not numbers": ("x.npy", npy(np.array([["a"]]))),
    "has the shape (6,), but X has 2 dimensions": ("x.npy", npy(VALUES.ravel())),
    "does not say what type": ("x.npy", npy(VALUES.astype(ml_dtypes.bfloat16))),
    "is cut off: the tensor ends": ("x.safetensors:a", safetensors(a=("I64", VALUES))[:-1]),
    "has no tensor 'b'; it holds 'a'": ("x.safetensors:b", safetensors(a=("I64", VALUES))),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_a_bad_file_is_named(folder, message):
    word, contents = BAD_FILES[message]
    name = word.split(":")[0]
    Path(name).write_bytes(contents)
    said = refusal(f"X={word}")
    assert f"'{name}', given for X" in said and message in said


BAD_WORDS = {
    "": "the tensor X is missing",
    "X=absent.npy": "'absent.npy', given for X, cannot be read",
    "X=/dev/zero": "cannot be read: File too large",
    "X=x.npy Z=1": "copy has no parameter or size 'Z'",
    "X=x.npy M=3": "M is 3 from the command line, but 2 from dimension 0 of X",
    "X=x.npy Y=t.npy": "M is 2 from dimension 0 of X, but 3 from dimension 0 of Y",
    "X=x.npy -DN=4": "has the shape (2, 3), but X needs the shape (2, 4)",
    "X=x.npy -DN=3 N=4": "N differs from the value that -D fixed",
    "X=x.npy M=two": "is not a number",
    "X=x.npy M=2.5": "is not a whole number",
    "X=x.npy M=2147483648": "is not within the range of i32",
}


@pytest.mark.parametrize("words", BAD_WORDS)
def test_a_wrong_argument_is_named(folder, words):
    np.save("x.npy", VALUES)
    np.save("t.npy", VALUES.T)
    assert BAD_WORDS[words] in refusal(*words.split())


REFUSED = """
kernel k(n: i32, Y: out u8[N], Z: out u8[N - 2, n * n]) {
    require N != 7, "seven is unlucky";
    if N < 100 { grid i in 0..N * 100_000_000 * (N / 50) { Y[i] = u8(1); Z[i, 0] = u8(1); } }
}
"""
BAD_SIZES = {
    "n=1": "the size N is missing",
    "n=1 N=-1": "the size N is negative",
    "n=1 N=1": "dimension 0 of Z is outside 0..2^31",
    "n=65536 N=2": "dimension 1 of Z overflows",
    "n=1 N=7": "k.tile:3 failed: seven is unlucky",
    "n=1 N=50": "the range of the grid at k.tile:4 overflows",
    "n=40000 N=2000000000": "too little memory",
}


@pytest.mark.parametrize("words", BAD_SIZES)
def test_sizes_that_the_launcher_would_refuse(folder, words):
    assert BAD_SIZES[words] in refusal(*words.split(), source=REFUSED)


def test_a_grid_that_does_not_run_may_overflow(folder):
    assert not run(REFUSED, "--on=ref", n=1, N=100)["Y"].any()


def test_scalars_keep_every_bit(folder):
    source = """kernel k(a: u64, b: i64, c: bool, h: f16, Y: out u64[4]) {
        grid i in 0..1 { Y[0] = a; Y[1] = u64(b); Y[2] = u64(c); Y[3] = u64(bitcast(h, u16)); } }"""
    for on in ("ref", "emu"):
        got = run(source, f"--on={on}", a="0xffff_ffff_ffff_ffff", b=-(2**63) + 1, c=True, h=0.1)["Y"]
        assert got.tolist() == [2**64 - 1, 2**63 + 1, 1, np.float16(0.1).view(np.uint16)]
