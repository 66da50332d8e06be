"""Faults planted in a kernel that uses tensor memory. Each must be reported, whatever the numbers came to."""

import re
from pathlib import Path

import cuda
import numpy as np
import pytest

from emu.library import fault

KERNEL = (Path(__file__).parent / "tensor_memory.ptx").read_text()
ALLOCATE = "@%first tcgen05.alloc.cta_group::GROUP.sync.aligned.shared::cta.b32 [slot], {};"
STORE = "tcgen05.st.sync.aligned.32x32b.x2.b32 [%own + {}], {{%one, %one}};"


def edited(mark, old, new, kernel=KERNEL):
    """The kernel, with `old` replaced on the line whose comment is `mark`."""
    (line,) = re.findall(rf"^ *(.*) // {mark}$", kernel, re.MULTILINE)
    changed, count = re.subn(old, new, line, count=1)
    assert count
    return kernel.replace(f"{line} // {mark}\n", f"{changed} // {mark}\n")


def dropped(mark):
    return edited(mark, ".*", "")


def after(mark, more):
    return edited(mark, "$", f" {more}")


@pytest.fixture
def run(monkeypatch):
    monkeypatch.setenv("HEDDLE_EMU_TARGET", "sm_100a")

    def under_seed(module, group, seed):
        monkeypatch.setenv("HEDDLE_EMU_SEED", str(seed))
        result = np.zeros((group, 128, 2), np.float32)
        return cuda.run(module.replace("GROUP", str(group)), y=result, blocks=group, cluster=group, threads=128)

    return under_seed


@pytest.mark.parametrize("group", [1, 2])
@pytest.mark.parametrize(
    ("module", "want"),
    [
        pytest.param(KERNEL, 67, id="as written"),
        pytest.param(edited("first product", "%adds", "!%adds"), 64, id="D not read"),
        pytest.param(edited("second product", "%adds", "%adds, 2"), 35 / 4 + 32, id="D scaled"),
        pytest.param(edited("shape", "0x10;", "0x2010;"), -61, id="A negated"),
    ],
)
def test_sound_kernel(run, module, want, group):
    for seed in range(3):
        np.testing.assert_array_equal(run(module, group, seed), want)


FAULTS = {
    "no proxy fence": (dropped("proxy"), "race.*proxy fence"),
    "address read too early": (dropped("allocated"), "race|uninitialized"),
    "store not awaited": (dropped("stored"), "race.*tensor memory.*earlier write"),
    "no fence before the signal": (dropped("before the products"), "race.*before_thread_sync is missing"),
    "no signal": (dropped("filled"), "race.*tensor memory|not all allocated"),
    "no fence after the barrier": (dropped("after the stores"), "race.*after_thread_sync is missing"),
    "no commit": (dropped("commit"), "deadlock"),
    "commit by another thread": (
        edited(
            "commit",
            "@%issuer",
            "setp.eq.and.u32 %issuer, %thread, 1, %adds; setp.eq.and.u32 %issuer, %rank, 0, %issuer; @%issuer",
        ),
        "race.*tensor memory",
    ),
    "product not awaited": (dropped("multiplied"), "race.*tensor memory"),
    "no fence after the commit": (dropped("after the products"), "race.*after_thread_sync is missing"),
    "A overwritten in flight": (after("commit", STORE.format(32)), "race.*tensor memory.*column 32"),
    "B overwritten in flight": (after("commit", "@%leader st.shared.b32 [b], 0;"), "race.*shared memory"),
    "unlike products on one accumulator": (edited("second product", r"\[%base\]", "[%base + 8]"), "race.*column 8"),
    "load not awaited": (dropped("loaded"), "race.*freeing.*earlier read"),
    "freed while in use": (dropped("drained"), "race.*freeing|not all allocated"),
    "accumulator never written": (dropped("D"), "uninitialized"),
    "A never written": (dropped("A"), "uninitialized"),
    "another warp's lanes": (edited("quarter", "96", "32"), "out of bounds.*this warp reaches only"),
    "past the allocation": (edited("load", r"\[%own\]", "[%own + 63]"), "out of bounds.*not all allocated"),
    "never freed": (dropped("dealloc"), "still allocated"),
    "freed twice": (edited("dealloc", ".*", r"\g<0> \g<0>"), "no allocation of 64 columns"),
    "not a power of two": (edited("alloc", "64;", "96;"), "not a power of two"),
    "a larger second allocation": (after("alloc", ALLOCATE.format(128)), "more than the last allocation"),
    "no room": (edited("alloc", ".*", ALLOCATE.format(512) * 2), "deadlock(.|\n)*free tensor memory"),
    "permit relinquished": (after("relinquish", ALLOCATE.format(32)), "relinquished"),
    "wgmma's descriptor": (edited("descriptor", "0x00004", "0x00000"), "not a shared memory descriptor"),
    "no such shape": (edited("shape", "0x0804", "0x0604"), "no such product"),
    "integer sums of floats": (edited("shape", "0x10;", "0x20;"), "do not go together"),
}
PAIR_FAULTS = {
    "the peer is not told": (edited("ranks", "GROUP", "1"), "deadlock|race"),
    "the peer's stores are not awaited": (edited("filled", ".*", "bar.sync 0;"), "race.*tensor memory"),
    "freed without the peer": (edited("drained", ".*", "bar.sync 0;"), "race.*freeing the peer's"),
    "one block allocates": (
        edited("alloc", "@%first", "setp.eq.and.u32 %first, %rank, 0, %first; @%first"),
        "deadlock|uninitialized",
    ),
    "both groups": (edited("relinquish", "GROUP", "1"), "one cta_group throughout"),
}


@pytest.mark.parametrize(
    ("name", "group"), [*((name, group) for name in FAULTS for group in [1, 2]), *((name, 2) for name in PAIR_FAULTS)]
)
def test_planted_fault(run, capfd, name, group):
    module, report = (FAULTS | PAIR_FAULTS)[name]
    for seed in range(2):
        assert re.search(report, fault(capfd, run, module, group, seed))


def test_only_strict_checks_stop_a_pairs_second_block_from_counting_lanes_from_128(run, monkeypatch, capfd):
    module = after("quarter", "mad.lo.u32 %own, %rank, 128, %own;")
    monkeypatch.setenv("HEDDLE_EMU_CHECKS", "strict")
    assert "this warp reaches only" in fault(capfd, run, module, 2, 0)
    monkeypatch.delenv("HEDDLE_EMU_CHECKS")
    np.testing.assert_array_equal(run(module, 2, 0), 67)


def test_a_block_allocates_before_it_lets_the_next_launch_start(run, monkeypatch, capfd):
    monkeypatch.setenv("HEDDLE_EMU_CHECKS", "strict")
    np.testing.assert_array_equal(run(after("allocated", "griddepcontrol.launch_dependents;"), 1, 0), 67)
    assert "deadlock" in fault(capfd, run, after("proxy", "griddepcontrol.launch_dependents;"), 1, 0)


# ---- Scales. As e4m3, every other element of A is 1.5 and of B is 2, and the rest are 0.


def with_scales():
    """Both products take the scales 2, 4, 1 and 8 from column 40, where a copy puts them before each."""
    address = "mov.u32 %own, scales; mad.lo.u32 %at, %thread, 4, %own;"
    text = edited("proxy", "^", f"{address}\nst.shared.b32 [%at], 0x827F8180; // scales\n")
    text = text.replace(".reg .pred %first", ".shared .align 128 .b8 scales[512]; .reg .b64 %s; .reg .pred %first")
    source = "mov.u64 %s, scales; shr.u64 %s, %s, 4; or.b64 %s, %s, 0x0000400800000000;"
    text = edited("shape", "0x10;", f"0x00800000; {source}", text)
    for mark in ["first", "second"]:
        copy = f"@%issuer tcgen05.cp.cta_group::GROUP.32x128b.warpx4 [%base + 40], %s; // {mark} copy\n"
        product = r"\1kind::mxf8f6f4.block_scale\2[%base + 40], [%base + 40], %adds"
        text = edited(f"{mark} product", "(.*)kind::f16(.*)%adds", copy + product, text)
    return text


def scaled(*edits):
    """Each edit is a mark, a pattern and what replaces it."""
    text = with_scales()
    for edit in edits:
        text = edited(*edit, text)
    return text


def described(bits):
    return "shape", "0x00800000", hex(0x00800000 ^ bits)


def as_kind(kind):
    return [(f"{mark} product", r"mxf8f6f4\.block_scale", kind) for mark in ["first", "second"]]


# As e2m1, A repeats 0, 0, -2, 1.5 and B repeats 0, 0, 0, 2.
MXFP4, NVFP4 = as_kind("mxf4.block_scale"), as_kind("mxf4nvf4.block_scale.scale_vec::4X")
E2M1 = 1 << 7 | 1 << 10
FILL = "tcgen05.st.sync.aligned.32x32b.x4.b32 [%own + 40], {{{0}, {0}, {0}, {0}}};"
NO_COPIES = [("first copy", ".*", ""), ("second copy", ".*", "")]


@pytest.mark.parametrize("group", [1, 2])
@pytest.mark.parametrize(
    ("module", "want"),
    [
        pytest.param(scaled(), 3 + 96 * 2 * 2, id="first bytes"),
        pytest.param(scaled(described(3 << 29 | 1 << 4)), 3 + 96 * 8 * 4, id="other bytes"),
        pytest.param(scaled(*NO_COPIES, ("D", "$", FILL.format("0x7F"))), 3 + 96, id="stored scales"),
        pytest.param(scaled(described(1 << 4), ("scales", "0x827F8180", "0x00FE")), 3 + 96, id="extreme scales cancel"),
        pytest.param(scaled(*MXFP4, described(E2M1 | 2 << 29)), 3 + 48 * (1 * 2 + 8 * 4), id="runs of 32"),
        pytest.param(
            scaled(*NVFP4, described(E2M1 | 1 << 23), ("scales", "0x827F8180", "0x30444038")),
            3 + 24 * (1 + 4 + 9 + 0.25),
            id="runs of 16",
        ),
        pytest.param(scaled(*NVFP4, described(E2M1 | 1 << 23)), np.nan, id="a sign on ue4m3"),
    ],
)
def test_sound_scaled_kernel(run, module, want, group):
    np.testing.assert_array_equal(run(module, group, 0), want)


SCALE_FAULTS = {
    "no copy": (scaled(("first copy", ".*", "")), "uninitialized"),
    "source never written": (scaled(("scales", "^", "@%leader ")), "uninitialized"),
    "no proxy fence": (scaled(("scales", ".*", ""), ("proxy", "$", "st.shared.b32 [%at], 0;")), "race.*proxy fence"),
    "source overwritten in flight": (scaled(("commit", "$", "@%leader st.shared.b32 [scales], 0;")), "race.*shared"),
    "scales overwritten in flight": (scaled(("commit", "$", FILL.format("%one"))), "race.*column 40"),
    "two copies in a row": (scaled(("first copy", ".*", r"\g<0> \g<0>")), "race.*column 40.*earlier write"),
    "a copy over the sums": (scaled(("second copy", "40", "0")), "race.*column 0"),
    "a copy after the commit": (
        scaled(("commit", "$", "@%issuer tcgen05.cp.cta_group::GROUP.32x128b.warpx4 [%base + 44], %s;")),
        "race.*freeing",
    ),
    "quarters that differ": (scaled(*NO_COPIES, ("D", "$", FILL.format("%thread"))), "quarters.*differ"),
    "past the allocation": (scaled(("first product", r"40\], %adds", "64], %adds")), "not all allocated"),
    "an odd pair of bytes": (scaled(*MXFP4, described(E2M1 | 1 << 4)), "multiples of 2"),
    "ue4m3 for runs of 32": (scaled(*MXFP4, described(E2M1 | 1 << 23)), "need runs of 16"),
    "the other kind's e2m1": (scaled(*MXFP4, described(5 << 7 | 5 << 10)), "operand type 5"),
    "transposed 4 bits": (scaled(*MXFP4, described(E2M1 | 1 << 16)), "cannot transpose"),
    "64 rows": (scaled(described(1 << 26)), "reserved bit"),
    "no size": (scaled(*as_kind("mxf4nvf4.block_scale")), "size of the scales"),
}


@pytest.mark.parametrize("group", [1, 2])
@pytest.mark.parametrize("name", SCALE_FAULTS)
def test_planted_fault_of_scales(run, capfd, name, group):
    module, report = SCALE_FAULTS[name]
    assert re.search(report, fault(capfd, run, module, group, 0))
