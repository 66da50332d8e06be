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


def edited(mark, old, new):
    """The kernel, with `old` replaced on the line whose comment is `mark`."""
    (line,) = re.findall(rf"^ *(.*) // {mark}$", KERNEL, re.MULTILINE)
    changed, count = re.subn(old, new, line, count=1)
    assert count
    return KERNEL.replace(f"{line} // {mark}\n", f"{changed}\n")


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
