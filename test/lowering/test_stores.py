"""Stores by TMA write what the threads' own would, and nothing beside it."""

from pathlib import Path

import numpy as np
import pytest

from harness import heddle, run

PROGRAM = Path(__file__).with_name("stores.tile")


@pytest.mark.parametrize(
    ("kernel", "options", "lo", "hi"),
    [
        ("plain", "-DBM=64 -DBN=256", 0, 0),
        ("plain", "-DBM=192 -DBN=80", 0, 0),
        ("plain", "-DBM=80 -DBN=96", 0, 0),
        ("plain", "-DT=i8", 0, 0),
        ("plain", "-t sm_120a", 0, 0),
        ("turned", "", 1, 0),
        ("turned", "", -1, 0),
        ("window", "", -2, 250),
        ("window", "", 3, 400),
    ],
)
def test_agrees_with_reference(kernel, options, lo, hi):
    flags = ["-k", kernel, "--aligned", *options.split()]
    assert "bulk_group" in heddle(PROGRAM, *flags, "--emit=ptx").stdout
    rng = np.random.default_rng(0)
    shapes = {"A": (270, 32), "B": (32, 304), "C": (2, 270, 304)}
    data = {name: rng.integers(-2, 3, shape).astype(np.float32) for name, shape in shapes.items()}
    want, got = (run(PROGRAM, *flags, f"--on={on}", lo=lo, hi=hi, **data)["C"] for on in ("ref", "emu"))
    np.testing.assert_array_equal(got, want)
