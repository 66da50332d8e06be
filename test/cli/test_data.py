"""What `heddle run` takes for a parameter, and what it says of the rest."""

import gzip
import io
import json
import pickle
import struct
import zipfile
from pathlib import Path
from unittest import mock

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


def npz(save=np.savez, **arrays):
    stream = io.BytesIO()
    save(stream, **arrays)
    return stream.getvalue()


def large_npz(**arrays):
    """In the form of an archive of more than 4 GiB."""
    with mock.patch("zipfile.ZIP64_LIMIT", 0):
        return npz(**arrays)


def zipped(name, contents):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(name, contents)
    return stream.getvalue()


def safetensors(before=b"", after=b"", **tensors):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for key, (code, array) in tensors.items():
        header[key] = {"dtype": code, "shape": array.shape, "data_offsets": [len(data), len(data) + array.nbytes]}
        data += array.tobytes()
    text = before + json.dumps(header).encode() + after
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


SURVIVORS = [
    ("i8", [-128.0, 127.0, -0.0]),
    ("u64", [2.0**63, 2.0**64 - 2048]),
    ("i32", [-(2**31), 2**31 - 1]),
    ("bool", [0, 1]),
    ("f16", [65504, np.inf, np.nan]),
    ("f8e5m2", [57344, -np.inf, np.inf, np.nan]),
    ("f8e4m3", [-448, 2.0**-9, np.nan]),
]


@pytest.mark.parametrize(("t", "values"), SURVIVORS)
def test_numbers_that_fit_keep_their_values(folder, t, values):
    assert np.array_equal(copied("x.npy", npy(np.array([values])), f"-DT={t}"), [values], equal_nan=True)


LOSSES = [
    ("i32", 2**31, "holds 2147483648 at (0, 1), which is not within the range of i32"),
    ("i64", np.uint64(2**63 + 1), "holds 9223372036854775809 at"),
    ("i64", 2.0**63, "not within the range of i64"),
    ("u8", -1, "not within the range of u8"),
    ("i32", np.inf, "not within the range of i32"),
    ("i32", np.nan, "holds nan at (0, 1), which is not a whole number"),
    ("i32", np.float32(1.7), "holds 1.7 at (0, 1), which is not a whole number"),
    ("bool", 2, "not 0 or 1"),
    ("f16", 65520, "not within the range of f16"),
    ("f32", 1e39, "not within the range of f32"),
    ("bf16", np.float32(3.4e38), "not within the range of bf16"),
    ("f64", np.longdouble("1e400"), "beyond the range of f64"),
    ("f8e4m3", 465.0, "not within the range of f8e4m3"),
    ("f8e4m3", np.inf, "not within the range of f8e4m3"),
    ("f8e5m2", -1e9, "not within the range of f8e5m2"),
    ("f8e5m2", ml_dtypes.float8_e4m3fn(1), "does not say what type"),
]


@pytest.mark.parametrize(("t", "value", "message"), LOSSES)
def test_a_number_that_would_change_is_refused(folder, t, value, message):
    np.save("x.npy", np.array([[0, value]], np.array(value).dtype))
    assert message in refusal("X=x.npy", f"-DT={t}")


@pytest.mark.parametrize("word", ["1e5", "1e999", "big.npy"])
def test_a_scalar_that_would_overflow_is_refused(folder, word):
    np.save("big.npy", 1e5)
    source = "kernel k(s: f16, Y: out f16[]) { grid i in 0..1 { Y[] = s; } }"
    assert "not within the range of f16" in refusal(f"s={word}", source=source)


@pytest.mark.parametrize("t", ["f8e4m3", "f8e5m2", "f32"])
def test_an_e5m2_file_keeps_its_values(folder, t):
    values = [[1, 2, 3, -4, 0.5]]
    assert copied("x.npy", npy(np.array(values, ml_dtypes.float8_e5m2)), f"-DT={t}").tolist() == values


def test_floats_are_rounded(folder):
    assert copied("x.npy", npy(np.array([[463, 1e-9]])), "-DT=f8e4m3").tolist() == [[448, 0]]
    got = copied("x.npy", npy(np.array([[1 + 2**-8, 1 + 3 * 2**-8]])), "-DT=bf16")
    assert got.dtype == np.float32 and got.tolist() == [[1, 1 + 2**-6]]


def test_bfloat16_comes_from_either_kind_of_file(folder):
    array = VALUES.astype(ml_dtypes.bfloat16)
    assert np.array_equal(copied("x.npy", npy(array), "-DT=bf16"), VALUES)
    both = safetensors(first=("I64", -VALUES), **{"layer.0:w": ("BF16", array)})
    assert np.array_equal(copied("x.safetensors", both, key=":layer.0:w"), VALUES)


AS_SAVED = {
    "x.npz:b": npz(a=-VALUES, b=VALUES),
    "x.npz:a/b.c": npz(np.savez_compressed, **{"a/b.c": np.asfortranarray(VALUES), "objects": np.array([{}])}),
    "large.npz:b": large_npz(a=-VALUES, b=VALUES),
    "names.npz:größe 😀": npz(a=-VALUES, **{"größe 😀": VALUES}),
    "only.npz": npz(arr_0=VALUES),
    "spaces.safetensors": safetensors(b" \n ", b"   ", a=("I64", VALUES)),
    "nuls.safetensors:größe 😀": safetensors(after=b"\0\0", **{"größe 😀": ("I64", VALUES)}),
    "X.SAFETENSORS:a": safetensors(a=("I64", VALUES)),
    "python2.npy": npy(VALUES).replace(b"(2, 3), }  ", b"(2L, 3L), }"),
}


@pytest.mark.parametrize("word", AS_SAVED)
def test_files_as_people_save_them(folder, word):
    name, colon, key = word.partition(":")
    assert np.array_equal(copied(name, AS_SAVED[word], key=colon + key), VALUES)


CHECKPOINT = """kernel k(W: T[N, K], S: f8e8m0[N, K / 32], Y: out f32[N, K]) {
    grid n in 0..N, k in tiles(K, 64) { Y[n, k] = scaled(W[n, k], S[n, k / 32]); }
}"""


@pytest.mark.parametrize("form", ["bytes", "runs", "words", "F4", "npy"])
def test_four_bit_checkpoints_as_they_are_published(folder, form):
    rng = np.random.default_rng(0)
    codes, powers = rng.integers(0, 16, (3, 64), np.uint8), rng.integers(120, 130, (3, 2), np.uint8)
    pairs, values = codes[:, ::2] | codes[:, 1::2] << 4, codes.view(ml_dtypes.float4_e2m1fn)
    weights = {"runs": ("U8", pairs.reshape(3, 2, 16)), "words": ("I32", pairs.view(np.int32))}.get(form, ("U8", pairs))
    contents = safetensors(w=weights, s=("F8_E8M0" if form == "F4" else "U8", powers))
    if form == "F4":  # Its shape counts elements.
        contents = contents.replace(b'"U8", "shape": [3, 32]', b'"F4", "shape": [3, 64]')
    Path("x.safetensors").write_bytes(contents)
    given = values if form == "npy" else "x.safetensors:w"
    got = run("const T = f4e2m1;" + CHECKPOINT, "--on=ref", W=given, S="x.safetensors:s")["Y"]
    assert np.array_equal(got, values.astype(np.float32) * 2.0 ** (powers.repeat(32, 1) - 127.0))


def test_half_a_byte_is_refused(folder):
    np.save("x.npy", np.ones((2, 3), np.float32))
    source = "kernel k(X: u4[M, N], Y: out u8[M, N]) { grid m in 0..M, n in tiles(N) { Y[m, n] = X[m, n]; } }"
    assert "the last dimension of X is odd" in refusal("X=x.npy", source=source)


def test_an_index_leads_to_the_shard_beside_it(folder):
    """As in a model hub's cache, the files are links, and only the shard that is needed has been fetched."""
    index = {"metadata": {"total_size": 96}, "weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}
    Path("12:00").mkdir()
    Path("blob1").write_text(json.dumps(index, indent=2), encoding="utf-8-sig", newline="\r\n")
    Path("blob2").write_bytes(safetensors(b=("I64", VALUES), c=("I64", -VALUES)))
    Path("12:00/model.safetensors.index.json").symlink_to("../blob1")
    Path("12:00/2.safetensors").symlink_to("../blob2")
    assert np.array_equal(run(COPY, "--on=ref", X="12:00/model.safetensors.index.json:b")["Y"], VALUES)
    assert "'12:00/1.safetensors', given for X, cannot be read" in refusal("X=12:00/model.safetensors.index.json:a")


@pytest.mark.parametrize("words", ["X=Y.npy", "X=x.npy Y=./Y.npy", "X=link.npy", "X=1/Y.npy --repeat=1"])
def test_no_input_is_overwritten(folder, words):
    Path("k.tile").write_text(COPY)
    Path("1").mkdir()
    for name in ("x.npy", "Y.npy", "1/Y.npy"):
        np.save(name, VALUES)
    Path("link.npy").symlink_to("Y.npy")
    assert "the output Y would overwrite" in heddle("run", "k.tile", "--on=emu", *words.split(), status=1).stderr
    assert Path("Y.npy").read_bytes() == Path("1/Y.npy").read_bytes() == npy(VALUES)


def test_each_repeat_starts_from_the_inputs(folder):
    Path("k.tile").write_text("kernel k(X: inout i32[N]) { grid i in tiles(N, 64) { X[i] += 1; } }")
    np.save("X.npy", np.arange(3))
    heddle("run", "k.tile", "--on=emu", "--repeat=3", "X=X.npy")
    assert [np.load(f"{launch}/X.npy").tolist() for launch in (1, 2, 3)] == [[1, 2, 3]] * 3


def test_rank_zero(folder):
    source = "kernel k(X: f32[], s: i32, Y: out f32[]) { grid i in 0..1 { Y[] = X[] * s; } }"
    assert run(source, "--on=ref", X=np.array(1.5), s=np.array(4))["Y"][()] == 6


BAD_FILES = {
    "is empty": ("x.npy", b""),
    "is not a .npy, .npz or safetensors file": ("x.npy", b"1,2,3\n4,5,6\n"),
    "is cut off inside its header": ("x.npy", npy(VALUES)[:40]),
    "needs 48 bytes of data, and it has 47": ("x.npy", npy(VALUES)[:-1]),
    "holds records": ("x.npy", npy(np.zeros(2, [("a", "f4"), ("it's", "i4")]))),
    "holds one array, which has no key": ("x.npy:a", npy(VALUES)),
    "holds 'a', 'b'; name one as FILE:KEY": ("x.npz", npz(a=VALUES, b=VALUES)),
    "it holds 'w.b', 'w0', ": ("x.npz:b", npz(**{f"w{i}": VALUES for i in range(9)}, **{"w.b": VALUES})),
    "a zip archive that is cut off": ("x.npz:a", npz(a=VALUES)[:-30]),
    "cannot be unpacked: ZIP bad CRC": ("x.npz:a", npz(a=VALUES).replace(VALUES.tobytes(), bytes(48))),
    "has a member 'a.npy' that holds complex": ("x.npz:a", npz(a=VALUES * 1j)),
    "is a PyTorch checkpoint": ("x.pt", zipped("x/data.pkl", b"")),
    "is a Python pickle": ("x.pkl", pickle.dumps(VALUES)),
    "is compressed with gzip": ("x.npy.gz", gzip.compress(npy(VALUES))),
    "is a Git LFS pointer": ("x.safetensors:a", b"version https://git-lfs.github.com/spec/v1\n"),
    "has a damaged header: duplicate": (
        "x.safetensors",
        safetensors(a=("I64", VALUES), b=("I64", VALUES)).replace(b'"b"', b'"a"'),
    ),
    "is not a checkpoint's index": ("config.json:a", b"{}"),
    "is not valid JSON": ("x.json:a", b'{"weight_map": {'),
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
