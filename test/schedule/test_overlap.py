"""What the search makes of kernels that no pass was written for, judged in the assembled code."""

import re

import pytest

from harness import ROOT, heddle
from machine.events import loop_events

WORKLOADS = ROOT / "test/workloads/programs"
GEMM = ROOT / "test/accept/programs/gemm.tile"


def hot_loop(path, *flags):
    loops = loop_events(path, "sm_90a", "--aligned", "-Werror", *flags)
    return max(loops, key=lambda loop: sum(event.number for event in loop if event.kind == "product"))


@pytest.mark.parametrize(("program", "most"), [("attn_bwd", 3), ("lin_attn", 2)])
def test_independent_products_overlap(program, most):
    waits = [event.number for event in hot_loop(WORKLOADS / f"{program}.tile") if event.kind == "wait"]
    assert waits.count(0) <= most and any(waits)


@pytest.mark.parametrize("program", ["fp8_block", "fp8_block_gemm"])
def test_a_product_is_scaled_under_the_next(program):
    under, in_flight = [], False
    for event in hot_loop(WORKLOADS / f"{program}.tile"):
        if event.kind == "product" and not in_flight:
            under.append(0)
        in_flight = event.kind == "product" or (in_flight and event.kind != "wait")
        if in_flight and event.kind == "other":
            under[-1] += event.number
    assert under and min(under) >= 64  # one multiply-add for each register of the accumulator


@pytest.mark.parametrize("target", ["sm_90a", "sm_100a"])
def test_latent_attention_spills_nothing_and_repeats_no_product(target):
    flags = [WORKLOADS / "mla_decode.tile", "-t", target, "--aligned"]
    heddle("explain", *flags, "-Werror")
    scheduled = heddle(*flags, "--emit=schedule").stdout
    layouts = dict(re.findall(r"^(#\d+) = layout (.*)", scheduled, re.M))
    assert not [name for name in re.findall(r"= issue .* (#\d+)$", scheduled, re.M) if "_" in layouts[name]]


def test_a_short_sum_overlaps_its_epilogue():
    told = heddle("explain", "--no-assemble", GEMM, "--aligned", "-DK=256").stdout
    assert "groups=alternate" in told and "stores C by TMA" in told


@pytest.mark.parametrize("target", ["sm_80", "sm_90a", "sm_100a", "gfx950"])
@pytest.mark.parametrize(
    "operand",
    [
        "bf16(N8[n, k])",
        "W[n, k] * bf16(s[n])[:, new]",
        "bf16(reshape(stack((U[n, half] & 15, U[n, half] >> 4), axis = 2), (n, 64)))",
        "concatenate((W[n, half], W[n, half + K / 2]), axis = 1)",
    ],
    ids=["cast", "scaled", "unpacked", "concatenated"],
)
def test_a_load_that_is_reworked_still_runs_ahead(folder, target, operand):
    (folder / "k.tile").write_text(f"""
        kernel k(X: bf16[M, K], W: bf16[N, K], N8: f8e4m3[N, K], U: u8[N, K / 2], s: f32[N], Y: out f32[M, N]) {{
            require K % 128 == 0;
            grid m in tiles(M, 64), n in tiles(N, 128) {{
                var acc = zeros((m, n));
                for j in 0..K / 64 {{
                    let (k, half) = ((0..64) + 64 * j, (0..32) + 32 * j);
                    acc += X[m, k] @ ({operand}).T;
                }}
                Y[m, n] = acc;
            }}
        }}""")
    told = heddle("explain", "--no-assemble", "k.tile", "-t", target, "--aligned").stdout
    assert re.search(r"copies (W|N8|U) (by TMA|in the background)", told) and not re.search("loads (W|N8|U)", told)


def test_wave_groups_reach_a_loop_whose_operand_is_computed(folder):
    source = (WORKLOADS / "int4.tile").read_text()
    (folder / "k.tile").write_text(source.replace("tiles(M)", "tiles(M, 256)").replace("tiles(N)", "tiles(N, 128)"))
    flags = ["k.tile", "-t", "gfx950", "--aligned", "--placement=warps=8,groups=alternate"]
    assert "swaps with the other wave group" in heddle("explain", "--no-assemble", *flags).stdout
    heddle("check", *flags, "--seeds=1", "M=300", "N=128", "K=384")
