"""The final machine code of a few programs is sound, and each check catches a fault planted in it."""

import copy
import re
from pathlib import Path

import pytest

from harness import ROOT, heddle
from machine.checks import faults_of
from machine.compiled import assembly_of, compile_entries, entries_of
from machine.events import Event, hot_loops
from machine.subjects import Subject, random_subjects
from targets import all_targets

HAZARDS = Path(__file__).parent / "hazards.tile"
ATTENTION, GEMM = (ROOT / f"test/accept/programs/{name}.tile" for name in ("attention", "gemm"))
CAUSAL = ("-DCAUSAL=true", "--aligned")
QUICK = [
    *(Subject(GEMM, target, ("--aligned",)) for target in all_targets()),
    *(Subject(ATTENTION, target, CAUSAL) for target in ("sm_100a", "gfx942", "gfx950")),
    *(Subject(HAZARDS, target) for target in ("gfx90a", "gfx942", "gfx950")),
    Subject(ROOT / "test/schedule/tensor_memory.tile", "sm_90a", ("-k", "gated", "--aligned")),
    Subject(ROOT / "test/schedule/halves.tile", "sm_90a", ("-k", "two_results", "--aligned")),
    *random_subjects(["sm_90a", "gfx942"], range(2)),
]


@pytest.fixture(scope="module")
def attention():
    return compile_entries(ATTENTION, "sm_90a", *CAUSAL)[0]


def planted(entry, opcode, old, new):
    """The faults once `old` has become `new` in the operands of each such instruction."""
    entry = copy.deepcopy(entry)
    changed = [x for x in entry.machine.code if x.opcode.startswith(opcode) and re.search(old, x.operands)]
    assert changed
    for x in changed:
        x.operands = re.sub(old, new, x.operands)
    return "\n".join(faults_of(entry))


@pytest.mark.parametrize("subject", QUICK, ids=str)
def test_is_sound(subject):
    assert not subject.faults()


@pytest.mark.parametrize("left", range(3))
def test_a_lasting_operand_is_written_once(left):
    flags = ["-k", "lasting_operand", f"-DLEFT={left}"]
    [entry] = compile_entries(HAZARDS, "sm_90a", *flags, "--aligned")
    assert Event("wait", 1) in hot_loops(entry.machine)[0] and not faults_of(entry)
    heddle("check", HAZARDS, *flags, "M=320", "N=192")


@pytest.mark.xdist_group("attention")
class TestAttention:
    def test_the_exponentials_run_under_a_product_and_after_the_release_of_k(self, attention):
        assert not faults_of(attention)
        loops = hot_loops(attention.machine)
        assert loops
        for loop in loops:
            under = loop[loop.index(Event("wait", 1)) : loop.index(Event("wait", 0))]
            released = under[under.index(Event("arrive", 1)) :]
            assert sum(count for kind, count in released if kind == "special") >= 64

    def test_an_accumulator_that_is_read_too_early_is_caught(self, attention):
        assert "touches the accumulator" in planted(attention, "WARPGROUP.DEPBAR", "0x1$", "0x2")

    def test_an_operand_that_is_written_too_early_is_caught(self, attention):
        assert "writes the operand" in planted(attention, "WARPGROUP.DEPBAR", "0x0$", "0x1")

    def test_a_register_beyond_the_limit_is_caught(self, attention):
        assert "setmaxnreg has left 176" in planted(attention, "USETMAXREG.TRY_ALLOC", r"0x\w+$", "0xb0")


def test_a_wait_that_ptxas_hoists_is_caught():
    uncut, cuts = re.subn(r"@none bra again;", "", assembly_of(ATTENTION, "sm_90a", *CAUSAL))
    [entry] = entries_of(uncut, "sm_90a")
    assert cuts and "under a product were moved out" in "\n".join(faults_of(entry))


@pytest.mark.parametrize("target", ["gfx90a", "gfx942", "gfx950"])
def test_a_lost_wait_is_caught_round_a_loop(target):
    [entry] = compile_entries(HAZARDS, target, "-k", "barrier_heads_loop", "--aligned")
    assert "LDS may be in flight" in planted(entry, "s_waitcnt", r"lgkmcnt\(0\)", "lgkmcnt(1)")


def test_a_lost_wait_for_copies_is_caught():
    [entry] = compile_entries(GEMM, "sm_80", "--aligned")
    assert "groups of copies may be in flight" in planted(entry, "DEPBAR.LE", r"0x\d", "0x7")
