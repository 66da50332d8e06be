"""Small integers become 16-bit floats two at a time. Every code must come out exactly."""

import numpy as np
import pytest

from harness import run

FIELDS = {
    "x": lambda x: x,
    "i8(x)": lambda x: x.view(np.int8),
    "u32(x) * 0x01010101 >> 3 & 255": lambda x: x.astype(np.uint32) * 0x01010101 >> 3 & 255,
    "x & 15": lambda x: x & 15,
    "x >> 4": lambda x: x >> 4,
    "i8(x) >> 4": lambda x: x.view(np.int8) >> 4,
    "i8(x) << 4 >> 4": lambda x: x.view(np.int8) << 4 >> 4,
    "x >> 1 & 7": lambda x: x >> 1 & 7,
    "u32(x) * 0x01010101 >> 22 & 15": lambda x: x.astype(np.uint32) * 0x01010101 >> 22 & 15,
}


@pytest.mark.parametrize("target", ["sm_80", "sm_90a", "gfx942", "gfx950"])
@pytest.mark.parametrize("element", ["f16", "bf16"])
def test_every_code_of_every_field(target, element):
    stores = "".join(f"Y[{row}, :] = {element}({field});" for row, field in enumerate(FIELDS))
    source = f"""kernel k(X: u8[4096], Y: out {element}[{len(FIELDS)}, 4096]) {{
        grid _ in 0..1 {{ let x = X[:]; {stores} }}
    }}"""
    x = np.random.default_rng(0).permutation(4096).astype(np.uint8)
    got = run(source, "-t", target, "--on=emu", X=x)["Y"]
    np.testing.assert_array_equal(got, [field(x) for field in FIELDS.values()])
