"""The structures that serving kernels need, judged in the assembled code."""

import re

import pytest

from harness import ROOT, heddle
from machine.compiled import compile_entries
from machine.listing import PRODUCT, inner_loops, natural_loops

WORKLOADS, BASICS = ROOT / "test/workloads/programs", ROOT / "test/accept/programs"


def code_of(program, target, *flags, folder=WORKLOADS):
    return compile_entries(folder / f"{program}.tile", target, "--aligned", *flags)[0].machine


def count(pattern, instructions):
    return sum(bool(re.match(pattern, instruction.opcode)) for instruction in instructions)


def loops_of(function):
    return [[function.code[at] for at in loop] for loop in natural_loops(function)]


def hot_loop(function):
    """The shortest of those with the most products, which is the one without masks."""
    loops = [[function.code[at] for at in loop] for loop in inner_loops(function)]
    return max(loops, key=lambda loop: (count(PRODUCT, loop), -len(loop)))


def test_pages_arrive_by_tma_and_leave_the_cache_first():
    code = code_of("decode", "sm_90a", "-DPAGED=true")
    assert code.has("UTMALDG") and not code.has("LDGDEPBAR")
    assert "evict_first" in heddle(WORKLOADS / "decode.tile", "--aligned", "-DPAGED=true", "--emit=ptx").stdout


def test_a_thin_tile_meets_once_for_each_exchange():
    assert count("BAR", hot_loop(code_of("decode", "sm_90a"))) <= 3


def test_an_8_bit_cache_is_widened_in_registers_and_nothing_is_serialized():
    told = heddle("explain", WORKLOADS / "paged_split_decode.tile", "--aligned", "-DKV=f8e4m3", "-Werror").stdout
    assert "transposed=3" in told


def test_tiles_that_others_share_keep_their_place_in_the_cache():
    for program in ("gemm", "attention"):
        ptx = heddle(BASICS / f"{program}.tile", "--aligned", "--emit=ptx").stdout
        assert "evict_first" not in ptx and "prefetch.tensormap" in ptx


def test_a_gathering_producer_never_waits_for_its_copies():
    code = code_of("moe", "sm_90a")
    copying = [loop for loop in loops_of(code) if count("LDGSTS", loop)]
    assert copying and all(count("ARRIVES.LDGSTSBAR", loop) and not count("DEPBAR", loop) for loop in copying)


def test_a_gather_goes_straight_to_lds_and_its_indices_stay_put():
    loop = hot_loop(code_of("moe", "gfx950"))
    assert count("global_load_lds", loop) and not count("ds_write", loop)


@pytest.mark.parametrize("program", ["w4a16", "int4"])
def test_weights_are_widened_in_pairs_and_stay_in_registers(program):
    loop = hot_loop(code_of(program, "sm_90a", "-DM=16", "-DN=8192", "-DK=8192"))
    weights = count("HGMMA", loop) * 64 * 16 // 128  # of a thread
    copies = weights // 2  # of the operand's registers, which the next trip's widening must leave alone
    assert not count("STS|I2F", loop)
    assert count("PRMT|LOP3|SHF|H(ADD|MUL|FMA)2", loop) - copies <= 2.25 * weights


def test_attention_backward_stages_its_statistics_and_adds_in_bulk():
    loop = hot_loop(code_of("attn_bwd", "sm_90a"))
    assert not count("ATOM", loop) and count("RED", loop) <= 8 and count("UTMAREDG|RED", loop)


def test_a_histogram_counts_in_shared_memory():
    code = code_of("hist", "sm_90a")
    streaming = [loop for loop in loops_of(code) if count("LDG", loop)]
    assert streaming and all(count("ATOMS", loop) for loop in streaming) and not code.has("ATOMG")


@pytest.mark.parametrize("program", ["xent", "ln_bwd"])
def test_a_streaming_loop_moves_whole_vectors(program):
    loops = loops_of(code_of(program, "sm_90a"))
    plain = min((loop for loop in loops if count(r"LDG\S*\.128", loop)), key=len)
    assert not count(r"(LDG|STG)\.E\.(64|U16)", plain) and count("F?SEL", plain) < 8
