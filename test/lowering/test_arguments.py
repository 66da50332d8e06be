"""The bytes of arguments that an entry may take."""

from pathlib import Path

import pytest

from harness import heddle


def kernel_with(count):
    names = ",\n".join(f"s{i}: i64" for i in range(count))
    return f"kernel k(Y: out i64[1],\n{names}) {{ grid i in 0..1 {{ Y[i] = s{count - 1}; }} }}"


@pytest.mark.parametrize(("target", "output"), [("sm_80", "k.cubin"), ("gfx90a", "k.hsaco")])
def test_arguments_have_a_stated_limit(target, output, folder):
    Path("k.tile").write_text(kernel_with(4094))
    heddle("k.tile", "-t", target, "-o", output)
    Path("k.tile").write_text(kernel_with(4100))
    said = heddle("k.tile", "-t", target, "-o", output, status=1).stderr
    assert "k.tile:4096:1: error: the kernel's arguments pass the limit of 32764 bytes at 's4094'" in said
