"""A driver lives in another program's process. That program's settings must not reach a kernel, nor be lost."""

import ctypes
import locale
import subprocess

import cuda
import hip
import numpy as np
import pytest
from cuda import RESULT

ROUNDING = """#include <fenv.h>
void round_up(int up) { fesetround(up ? FE_UPWARD : FE_TONEAREST); }
int rounds_up(void) { return fegetround() == FE_UPWARD; }
"""
SUMS = {
    cuda: ["ld.global.f32 %r0, [%xt]; add.rn.f32 %v, %r0, 0f3F800000;", RESULT],
    hip: ["%a = load float, ptr addrspace(1) %xt\n%r = fadd float %a, 1.0\nstore float %r, ptr addrspace(1) %yt"],
}


@pytest.mark.parametrize("driver", SUMS, ids=lambda driver: driver.__name__)
def test_the_hosts_rounding_mode(folder, driver):
    hip.llvm_tool("clang", "-shared", "-fPIC", "-x", "c", "-", "-o", "modes.so", "-lm", text=ROUNDING)
    host, x, y = ctypes.CDLL(str(folder / "modes.so")), np.float32([1e-30]), np.float32([0])
    host.round_up(True)
    try:
        got = driver.run(driver.kernel(*SUMS[driver]), x, y, threads=1)
        assert host.rounds_up()
    finally:
        host.round_up(False)
    assert got.tolist() == [1]


def test_the_hosts_decimal_comma(monkeypatch, folder):
    (folder / "source").write_text('LC_NUMERIC\ndecimal_point ","\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n')
    # It warns of the other categories, and so exits with 1.
    subprocess.run(["localedef", "-c", "-i", "source", folder / "comma"], capture_output=True, check=False)
    monkeypatch.setenv("LOCPATH", str(folder))
    before = locale.setlocale(locale.LC_NUMERIC)
    try:
        locale.setlocale(locale.LC_NUMERIC, "comma")
    except locale.Error:
        pytest.skip("localedef lacks its character maps")
    try:
        got = cuda.run(cuda.kernel("mov.f32 %v, 2.5;", RESULT), y=np.float32([0]), threads=1)
        assert locale.localeconv()["decimal_point"] == ","
    finally:
        locale.setlocale(locale.LC_NUMERIC, before)
    assert got.tolist() == [2.5]
