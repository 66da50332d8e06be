"""PTX that LLVM seldom makes of ordinary code, against values worked out from the manual."""

import subprocess

import cuda
import numpy as np
import pytest
from cuda import RESULT

from emu.library import fault

LANE = np.arange(32)
HALVES = "{{ .reg .b16 a, b; mov.b16 a, {}; mov.b16 b, {}; {} }}"
BYTE = "{{ .reg .b8 b; {} }}"
FLAG = " selp.b32 %v, 1, 0, %p0;"

# The code sets %v. %t is the lane.
VALUES = {
    "carries": ("add.cc.u32 %r0, -16, %t; addc.u32 %v, 5, 0;", 5 + (LANE >= 16)),
    "borrows": ("sub.cc.u32 %r0, 15, %t; subc.u32 %v, 5, 0;", 5 - (LANE >= 16)),
    "carrying products": ("mad.lo.cc.u32 %r0, -1, -1, -1; madc.hi.u32 %v, -1, -1, 0;", -1),
    "saturating sum": ("add.sat.s32 %v, 0x7FFFFFF0, %t;", np.minimum(0x7FFFFFF0 + LANE, 0x7FFFFFFF)),
    "24-bit product": ("mul24.hi.s32 %v, 0x800000, 0x100;", -0x8000),
    "distance": ("sad.s32 %v, %t, 9, 100;", abs(LANE - 9) + 100),
    "relu": ("sub.s32 %r0, %t, 8; min.relu.s32 %v, %r0, 5;", np.clip(LANE - 8, 0, 5)),
    "packed relu": ("mov.b32 %r0, 0xFFFE0009; mov.b32 %r1, 0x00030007; min.s16x2.relu %v, %r0, %r1;", 7),
    "dot of bytes": ("dp4a.s32.u32 %v, 0xFF020304, 0xFF010101, 1000;", 1000 + 4 + 3 + 2 - 255),
    "dot of halves": ("dp2a.hi.u32.s32 %v, 0x00020003, 0xFF050000, 0;", 3 * 5 - 2),
    "top bit": ("bfind.u32 %v, %t;", [int(lane).bit_length() - 1 for lane in LANE]),
    "shift to the top": ("bfind.shiftamt.s32 %v, -9;", 28),
    "signed field": ("bfe.s32 %v, 0x0A00, 8, 4;", -6),
    "inserted field": ("bfi.b32 %v, 0xFF, 0x1000, 4, 4;", 0x10F0),
    "mask": ("bmsk.clamp.b32 %v, 4, %t;", (2**LANE - 1) << 4),
    "extension": ("szext.clamp.s32 %v, %t, 4;", (LANE + 8) % 16 - 8),
    "funnel": ("shf.l.wrap.b32 %v, 0xA0000000, 0x0B, 36;", 0xBA),
    "sign of a byte": ("prmt.b32 %v, 0x80, 0x11, 0x1480;", 0x0011FF80),
    "backward bytes": ("prmt.b32.b4e %v, 0x33221100, 0x77665544, 1;", 0x66770011),
    "majority": ("lop3.b32 %v, 0xF0, 0xCC, 0xAA, 0xE8;", 0xE8),
    "packed bytes": ("cvt.pack.sat.u8.s32.b32 %v, 300, -5, 0x1234;", 0x1234FF00),
    "negated predicate": ("setp.lt.u32 %p1, %t, 4; not.pred %p0, %p1;" + FLAG, LANE >= 4),
    "opposite predicate": ("setp.lo.or.u32 %p1|%p0, %t, 4, %leader;" + FLAG, (LANE >= 4) | (LANE == 0)),
    "float truth": ("set.lt.f32.u32 %v, %t, 4;", np.where(LANE < 4, 0x3F800000, 0)),
    "subnormal": ("testp.subnormal.f32 %p0, %t;" + FLAG, LANE > 0),
    "flushed sign": ("neg.ftz.f32 %v, %t;", 0x80000000),
    "rounded up": ("add.rp.f32 %v, 1.0, 1e-30;", 0x3F800001),
    "rounded to zero": ("cvt.rz.f32.u32 %v, 0x1FFFFFF;", 0x4BFFFFFF),
    "huge divisor": ("div.approx.f32 %v, 0f7F000000, 0f7F000000;", 0),
    "three operands": ("max.f32 %v, 1.0, 2.0, 4.0;", 0x40800000),
    "mixed precision": (HALVES.format(0x4000, 0x4200, "fma.rn.f32.f16 %v, a, b, 0f3F000000;"), 0x40D00000),
    "packed conversion": ("cvt.rn.relu.f16x2.f32 %v, 1.0, -2.0;", 0x3C000000),
    "4-bit pair": (BYTE.format("cvt.rn.satfinite.e2m1x2.f32 b, -100.0, 2.5; cvt.u32.u8 %v, b;"), 0xF4),
    "4-bit NaN": (BYTE.format("cvt.rn.satfinite.relu.e2m1x2.f32 b, 0fFFC00000, -1.0; cvt.u32.u8 %v, b;"), 0x70),
    "widened 4-bit pair": (BYTE.format("cvt.u8.u32 b, 0x97; cvt.rn.f16x2.e2m1x2 %v, b;"), 0xB8004600),
    "6-bit pair": (HALVES.format(0, 0, "cvt.rn.satfinite.e3m2x2.f32 a, -28.0, 0.0625; cvt.u32.u16 %v, a;"), 0x3F01),
    "scales up": (HALVES.format(0, 0, "cvt.rp.satfinite.ue8m0x2.f32 a, 0f7F000001, -3.0; cvt.u32.u16 %v, a;"), 0xFE81),
    "scale too large": (HALVES.format(0, 0, "cvt.rp.ue8m0x2.f32 a, 0f7F000001, 0.0; cvt.u32.u16 %v, a;"), 0xFF00),
    "scales down": (HALVES.format(0, 0, "cvt.rz.satfinite.ue8m0x2.f32 a, 0f7FC00000, 3.0; cvt.u32.u16 %v, a;"), 0xFF80),
    "widened scales": (HALVES.format(0x8000, 0, "cvt.rn.bf16x2.ue8m0x2 %v, a;"), 0x40000040),
    "shuffle's range": ("shfl.sync.down.b32 %r0|%p0, %t, 3, 0x181F, -1;" + FLAG, LANE % 8 < 5),
    "ballot": ("setp.lt.u32 %p0, %t, 4; vote.sync.ballot.b32 %v, !%p0, -1;", -16),
    "match": ("shr.u32 %r0, %t, 3; match.any.sync.b32 %v, %r0, -1;", 0xFF << LANE // 8 * 8),
    "reduction": ("sub.s32 %r0, 9, %t; redux.sync.min.s32 %v, %r0, -1;", -22),
    "election": ("elect.sync %r0|%p0, -1; selp.b32 %r1, 1, 0, %p0; redux.sync.add.u32 %v, %r1, -1;", 1),
    "counting barrier": ("setp.lt.u32 %p0, %t, 5; bar.red.popc.u32 %v, 0, %p0;", 5),
    "indexed branch": (
        "and.b32 %r0, %t, 1; mov.b32 %v, 7; ways: .branchtargets even, odd; brx.idx %r0, ways;"
        " even: mov.b32 %v, 8; odd:",
        8 - LANE % 2,
    ),
}


@pytest.fixture(autouse=True)
def newest_target(monkeypatch):
    monkeypatch.setenv("HEDDLE_EMU_TARGET", "sm_100a")


def test_the_assembler_takes_each_case(folder):
    text = cuda.kernel(*(f"{{ {code} }} {RESULT}" for code, _ in VALUES.values()))
    (folder / "k.ptx").write_text(text.replace(".version 8.7", ".version 8.8"))
    subprocess.run(["ptxas", "-arch=sm_100a", "k.ptx"], check=True)


@pytest.mark.parametrize("name", VALUES)
def test_value(name):
    code, want = VALUES[name]
    got = cuda.run(cuda.kernel(code, RESULT), threads=32)
    np.testing.assert_array_equal(got, np.array(want, np.int64).astype(np.int32))


# ---- Calls


def string(name, text):
    return f".global .b8 {name}[] = {{{', '.join(map(str, text.encode()))}, 0}};"


def call(function, *arguments):
    """Each argument is a type and a value."""
    passed = (f".param .{kind} a{i}; st.param.{kind} [a{i}], {value};" for i, (kind, value) in enumerate(arguments))
    return f"{{ {' '.join(passed)} call {function}, ({', '.join(f'a{i}' for i in range(len(arguments)))}); }}"


def test_printf_reaches_the_host(capfd):
    before = string("format", "%hhd%% of %5.1f is %s, %lx %y\n") + string("word", "much")
    lines = [
        ".local .align 8 .b8 values[32]; mov.u64 %d0, format; mov.u64 %d1, word; cvta.local.u64 %d2, values;",
        "st.b32 [%d2], 263; st.f64 [%d2 + 8], 2.5; st.b64 [%d2 + 16], %d1; st.b64 [%d2 + 24], 0xA00000000;",
        call("vprintf", ("b64", "%d0"), ("b64", "%d2")),
    ]
    cuda.run(cuda.kernel(*lines, before=before + ".extern .func vprintf(.param .b64 a, .param .b64 b);"), threads=2)
    assert capfd.readouterr().out == "7% of   2.5 is much, a00000000 %y\n" * 2


def test_a_failed_assertion_names_its_place(capfd):
    before = string("claim", "n > 0") + string("file", "k.cu") + ".extern .func __assertfail;"
    arguments = ("b64", "claim"), ("b64", "file"), ("b32", 12), ("b64", 0), ("b64", 1)
    text = cuda.kernel(call("__assertfail", *arguments), before=before)
    assert "k.cu:12: Assertion `n > 0` failed" in fault(capfd, cuda.run, text)


@pytest.mark.parametrize("space", ["shared", "global"])
def test_all_calls_of_a_function_share_its_variables(space):
    swap = f""".func (.param .b32 old) swap(.param .b32 new) {{
        .{space} .align 4 .b32 kept;
        .reg .b32 %a, %b;
        ld.param.b32 %a, [new]; ld.{space}.b32 %b, [kept]; st.{space}.b32 [kept], %a; st.param.b32 [old], %b;
    }}"""
    calls = [call("(old), swap", ("b32", value)) for value in (5, 6)]
    text = cuda.kernel(".param .b32 old;", *calls, "ld.param.b32 %v, [old];", RESULT, before=swap)
    assert cuda.run(text, threads=1).tolist() == [5]
