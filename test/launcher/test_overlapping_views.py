"""The launcher's search for overlap agrees with NumPy's exact one."""

import ctypes
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from harness import ROOT, execute

FIRST_OVERLAP = 1 << 20
Numbers = ctypes.c_int64 * 8


class Tensor(ctypes.Structure):
    _fields_ = (
        ("address", ctypes.c_uint64),
        *((name, ctypes.c_int) for name in ("element_bits", "written", "rank")),
        *((name, ctypes.POINTER(ctypes.c_int64)) for name in ("dimensions", "strides")),
    )


@pytest.fixture(scope="module")
def find(tmp_path_factory):
    """Takes a written tensor and another, each as (address, element bytes, shape, strides in elements)."""
    where: Path = tmp_path_factory.mktemp("overlap")
    (where / "find.c").write_text("""
        #include "runtime.h"
        #include "templates/overlap.h.in"
        int find(const hd_tensor *tensors) { return hd_find_overlap(tensors, 2, (uint64_t[2]){0}); }
    """)
    execute("cc", "-shared", "-fPIC", f"-I{ROOT}/backend/host", "find.c", "-o", "find.so", cwd=where)
    library = ctypes.CDLL(str(where / "find.so"))

    def verdict(*pair):
        tensors = [
            Tensor(address, 8 * width, i == 0, len(shape), Numbers(*shape), Numbers(*strides) if strides else None)
            for i, (address, width, shape, strides) in enumerate(pair)
        ]
        return {0: "apart", FIRST_OVERLAP: "itself", FIRST_OVERLAP + 1: "other"}[library.find((Tensor * 2)(*tensors))]

    return verdict


def test_random_views(find):
    random, seen = np.random.default_rng(0), []
    addresses = np.arange(1 << 16)

    def view():
        width, rank = int(random.choice([1, 2, 4])), random.integers(5)
        shape = random.choice([0, *10 * [1, 2, 3, 4]], rank).tolist()
        strides = (random.integers(16, size=max(rank - 1, 0)) * random.choice([1, 4, 6])).tolist()
        return width * int(random.integers(1, 40)), width, shape, strides if random.integers(5) else []

    def bytes_of(address, width, shape, strides):
        steps = [*strides, 1] if strides else [int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]
        in_bytes = [*(width * step for step in steps), 1]
        return as_strided(addresses[address:], [*shape, width], [addresses.itemsize * s for s in in_bytes]).ravel()

    for _ in range(5000):
        pair = view(), view()
        written, other = (bytes_of(*each).tolist() for each in pair)
        repeats, meets = len(set(written)) < len(written), not set(written).isdisjoint(other)
        seen.append("itself" if repeats else "other" if meets else "apart")
        assert find(*pair) == seen[-1], pair
    assert min(map(seen.count, ["itself", "other", "apart"])) > 300


ROWS = 1 << 20


@pytest.mark.parametrize(
    ("written", "other", "verdict"),
    [
        ((4096, 2, [ROWS, 64], [192]), (4096 + 128, 2, [ROWS, 128], [192]), "apart"),
        ((4096, 2, [ROWS, 65], [192]), (4096 + 128, 2, [ROWS, 128], [192]), "other"),
        ((4096, 1, [ROWS, 64], [256]), (4096 + 64, 1, [ROWS, 64], [384]), "apart"),
        ((4096, 1, [ROWS, 64], [256]), (4096 + 256 * (ROWS - 1) + 63, 1, [ROWS, 64], [384]), "other"),
        ((4096, 4, [32, ROWS, 128], [128, 4096]), (1, 1, [], []), "apart"),
        ((4096, 4, [33, ROWS, 128], [128, 4096]), (1, 1, [], []), "itself"),
        ((4096, 8, [2**31 - 1, 1], [2**62]), (4096, 8, [4], []), "apart"),  # No memory could hold it.
    ],
)
def test_large_views(find, written, other, verdict):
    assert find(written, other) == verdict
