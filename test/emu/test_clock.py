"""The clock on small kernels whose time follows from the GPU's figures, and its shortcuts against whole runs."""

import json

import numpy as np
import pytest
from pytest import approx

from calibrate.timings.errors import errors_of
from calibrate.timings.rows import grouped, held_back, read_rows
from emu import cuda, hip
from emu.clock import H100_UNITS, MIB, SHARED, STEADY, estimate, loop, repeat, wait, waits_for, wgmma
from emu.library import fault
from harness import ROOT, heddle

FLOATS = ".reg .f32 %f<64>, %acc<128>; " + repeat(64, "add.s32 %v, %t, @i; mov.b32 %f@i, %v;")
KEEP = repeat(64, "st.shared.f32 [%own], %f@i;")
SUMS = "{%f@i0, %f@i1, %f@i2, %f@i3}"
MMA = f"mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {SUMS}, {{%t, %t, %t, %t}}, {{%t, %t}}, {SUMS};"
# Each thread of the grid gets 16 bytes of x in %d0, and of y in %d1.
OWN_VECTOR = """mov.u32 %r0, %ntid.x; mad.lo.u32 %r0, %block, %r0, %t;
mad.wide.u32 %d0, %r0, 16, %x; mad.wide.u32 %d1, %r0, 16, %y;"""
COPY = cuda.kernel(OWN_VECTOR, "ld.global.v4.b32 {%r4,%r5,%r6,%r7}, [%d0]; st.global.v4.b32 [%d1], {%r4,%r5,%r6,%r7};")


def cycles_a_trip(body, threads=128, target="sm_90a", before="", **settings):
    def cycles(trips):
        text = cuda.kernel(FLOATS, before, loop(trips, body), KEEP).replace("sm_90a", target)
        return estimate(text, threads=threads, settings={"figures": STEADY, "target": target, **settings})["cycles"]

    return (cycles(300) - cycles(100)) / 200


# ---- One unit


@pytest.mark.parametrize(
    ("body", "threads", "expected"),
    [
        (repeat(64, "fma.rn.f32 %f@i, %f@i, %f@i, %f@i;"), 512, 4 * 64),  # an issue slot each
        (repeat(64, "fma.rn.f32 %f0, %f0, %f0, %f0;"), 128, 4 * 64),  # a chain
        (repeat(64, "fma.rn.f32 %f0, %f0, %f0, %f0;"), 1024, 8 * (64 + 3)),  # which other warps hide
        (repeat(64, "ex2.approx.ftz.f32 %f@i, %f@i;"), 256, 2 * 64 * 8),
        (repeat(64, "ex2.approx.ftz.f32 %f@i, %f@i; fma.rn.f32 %f@i, %f@i, %f@i, %f@i;"), 256, 2 * 64 * 8),
        (repeat(64, "mul.f32 %f@i, %f@i, 1.5; add.f32 %f@i, %f@i, 2.5;"), 512, 4 * 64),  # contracted
        (repeat(8, wgmma(256)) + "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;", 128, 8 * 128),
        # Narrow products wait for shared memory to hand over both operands.
        (repeat(8, wgmma(16)) + "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;", 128, 8 * 20),
    ],
)
def test_a_trip_takes_as_long_as_its_busiest_pipe(body, threads, expected):
    assert cycles_a_trip(body, threads) == approx(expected, rel=0.1)


def test_an_a100_multiplies_at_its_data_sheet_rate():
    body = "\n".join(MMA.replace("@i", str(i)) for i in range(1, 6)) * 4
    assert cycles_a_trip(body, 256, "sm_80") == approx(8 * 20 * 4096 / 2048, rel=0.05)


def test_what_an_assembler_drops_takes_no_time():
    work = repeat(32, "fma.rn.f32 %f@i, %f@i, %f@i, %f@i;")
    dead, invariant = (
        repeat(32, "ex2.approx.f32 %acc@i, %f@i;"),
        "sin.approx.f32 %acc64, %f63; add.f32 %f62, %f62, %acc64;",
    )
    assert cycles_a_trip(work + dead + invariant * 8, 512) < 1.3 * cycles_a_trip(work, 512)


@pytest.mark.parametrize("ways", [1, 4, 32])
def test_bank_conflicts_take_turns(ways):
    address = f"and.b32 %r1, %t, 31; mad.lo.u32 %r1, %r1, {4 * ways}, %tile;"
    body = repeat(32, "st.shared.f32 [%r1], %f@i;")
    assert cycles_a_trip(body, before=address) == approx(4 * 32 * ways, rel=0.1)


def test_a_load_waits_for_the_level_that_holds_its_data():
    def chase(stride, modifier=""):
        return cycles_a_trip(
            f"ld.global{modifier}.b32 %r1, [%d0]; add.s32 %r1, %r1, {stride}; mad.wide.u32 %d0, %r1, 1, %d0;"
            "mov.b32 %f0, %r1;",
            threads=32,
            before="mov.b64 %d0, %x;",
        )

    assert chase(0) == approx(33, abs=20)
    assert chase(0, ".cg") == approx(280, abs=25)
    assert chase(128) == approx(280 + 205, abs=25)


def test_barriers_and_fences_cost_what_they_wait_for():
    store = "st.global.b32 [%yt], %t;"
    plain, barrier, fence = (cycles_a_trip(store + after) for after in ("", "bar.sync 0;", "fence.acq_rel.gpu;"))
    assert plain + 10 < barrier < 60 and fence == approx(2 * 280, rel=0.15)


def test_spills_slow_the_loop_that_is_short_of_registers():
    body = repeat(64, "fma.rn.f32 %f@i, %f@i, %f@i, %f@i;")
    assert cycles_a_trip(body, registers="k=40:512:512") > 2 * cycles_a_trip(body, registers="k=80,other=32:64:64")


def test_a_wave_of_an_mi300x_overlaps_its_products_with_other_waves_arithmetic():
    def cycles(threads, vectors):
        chain = "\n".join(
            f"%e{i + 1} = call float @llvm.fma.f32(float %e{i}, float %e{i}, float %e{i})" for i in range(vectors)
        )
        text = hip.kernel(f"""br label %loop
loop:
  %i = phi i32 [0, %entry], [%next, %loop]
  %c = phi <16 x float> [zeroinitializer, %entry], [%d, %loop]
  %e = phi float [1.0, %entry], [%e{vectors}, %loop]
  %d = call <16 x float> @llvm.amdgcn.mfma.f32.32x32x8f16(
      <4 x half> zeroinitializer, <4 x half> zeroinitializer, <16 x float> %c, i32 0, i32 0, i32 0)
  %first = extractelement <16 x float> %d, i32 0
  %e0 = fadd float %first, %e
  {chain}
  %next = add i32 %i, 1
  %again = icmp ult i32 %next, 1000
  br i1 %again, label %loop, label %done
done:
  store float %e{vectors}, ptr addrspace(1) %yt""")
        found = estimate(text, threads=threads, settings={"figures": STEADY})
        assert found["flops"] == threads // 64 * 1000 * 2 * 32 * 32 * 8
        return found["cycles"] / 1000

    alone = cycles(256, 8)
    assert alone > 32 + 9 * 4 and cycles(512, 8) < 1.2 * alone
    assert cycles(1024, 40) == approx(4 * 42 * 4, rel=0.15)


# ---- The whole GPU


def test_a_copy_runs_at_memorys_rate_and_counts_each_byte_once():
    found = estimate(COPY, blocks=16384, threads=256)
    assert (found["limit"], found["bytes"], found["units"]) == ("memory", 128 * MIB, H100_UNITS)
    assert found["floor_seconds"] == approx(128 * MIB / 3352e9)
    assert 0.75 < found["floor_seconds"] / found["seconds"] < 0.95
    assert found["seconds"] == approx(found["launch_seconds"] + found["cycles"] / found["clock_hz"], rel=1e-3)


def test_a_tiny_kernel_costs_its_launch():
    found = estimate(COPY)
    assert found["limit"] == "launch" and 2e-6 < found["seconds"] < 4e-6


def test_registers_decide_how_many_blocks_hide_latency():
    many, few = (estimate(COPY, blocks=8192, threads=256, settings={"registers": f"k={n}"}) for n in (32, 255))
    assert (many["resident_blocks"], few["resident_blocks"], few["limit"]) == (8, 1, "latency")
    assert few["seconds"] > 1.5 * many["seconds"] and few["bytes_in_flight"] < many["bytes_in_flight"] / 2


def test_idle_units_and_a_last_wave_cost_their_time():
    text = cuda.kernel(FLOATS, loop(100, repeat(64, "ex2.approx.ftz.f32 %f@i, %f@i;")), KEEP)
    few, full, over = (estimate(text, blocks=n, threads=256) for n in (16, H100_UNITS, H100_UNITS + 1))
    assert (few["limit"], full["limit"], over["limit"]) == ("idle", "special", "idle")
    assert few["cycles"] == approx(full["cycles"]) and over["cycles"] == approx(2 * full["cycles"], rel=0.05)
    assert few["busy_units"] == approx(16 / H100_UNITS)


@pytest.mark.parametrize(("mib", "fetched"), [(4, 4), (40, 120)])
def test_l2_keeps_only_what_fits(mib, fetched):
    read = "ld.global.cg.v4.b32 {%r4,%r5,%r6,%r7}, [%d1]; add.s32 %v, %v, %r4; add.s64 %d1, %d1, 1048576;"
    text = cuda.kernel(
        OWN_VECTOR, loop(3, "mov.b64 %d1, %d0;", loop(mib, read), name="sweep"), "st.shared.b32 [%own], %v;"
    )
    found = estimate(text, blocks=256, threads=256)
    assert found["bytes"] == mib * MIB and found["memory_bytes"] == approx(fetched * MIB, rel=0.1)


def test_atomics_on_one_address_take_turns():
    def seconds(address):
        return estimate(
            cuda.kernel(OWN_VECTOR, loop(8, f"red.global.add.f32 [{address}], 1.0;")), blocks=528, threads=128
        )

    crowded, spread = seconds("%y"), seconds("%d1")
    assert crowded["limit"] == "atomic" and crowded["seconds"] > 20 * spread["seconds"]


def test_a_length_in_memory_steers_even_through_shared_memory():
    text = cuda.kernel(
        FLOATS,
        "mad.wide.u32 %d0, %block, 4, %x; @%leader ld.global.b32 %r1, [%d0]; @%leader st.shared.b32 [tile], %r1;",
        "bar.sync 0; ld.shared.b32 %r2, [tile]; bar.sync 0;",
        loop("%r2", repeat(64, "ex2.approx.ftz.f32 %f@i, %f@i;")),
        KEEP,
    )
    lengths = np.full(H100_UNITS, 10, np.int32)
    lengths[77] = 400
    found = estimate(text, x=lengths, blocks=H100_UNITS, threads=128)
    assert found["cycles"] == approx(400 * 64 * 8, rel=0.05) and found["limit"] == "idle"


def test_a_block_waits_for_the_flag_of_another():
    work = loop(20, repeat(64, "ex2.approx.ftz.f32 %f@i, %f@i;"))
    poll = "POLL: ld.acquire.gpu.global.b32 %r1, [%y]; setp.lt.u32 %p0, %r1, %block; @%p0 bra POLL;"
    text = cuda.kernel(FLOATS, poll, work, KEEP, "bar.sync 0; @%leader red.release.gpu.global.add.u32 [%y], 1;")
    assert estimate(text, blocks=8, threads=128)["cycles"] == approx(8 * 20 * 64 * 8, rel=0.2)


def test_a_warp_waits_for_the_counters_of_all_its_lanes():
    """Block 3 is slow to count itself in. Block 4 watches one counter with each of four lanes, and then works."""
    work = repeat(64, "ex2.approx.ftz.f32 %f@i, %f@i;")
    text = cuda.kernel(
        FLOATS,
        "setp.eq.u32 %p1, %block, 4; @!%p1 bra WORK; and.b32 %r0, %t, 3; mad.wide.u32 %d0, %r0, 4, %y;",
        "POLL: ld.acquire.gpu.global.b32 %r1, [%d0]; setp.eq.u32 %p0, %r1, 0; vote.sync.any.pred %p0, %p0, -1;",
        "@%p0 bra POLL; WORK: setp.ge.u32 %p0, %block, 3; selp.b32 %r2, 100, 1, %p0;",
        loop("%r2", work),
        KEEP,
        "bar.sync 0; mad.wide.u32 %d0, %block, 4, %y; @%leader red.release.gpu.global.add.u32 [%d0], 1;",
    )
    assert estimate(text, blocks=5, threads=128)["cycles"] == approx(2 * 100 * 64 * 8, rel=0.1)


def test_lanes_that_spin_apart_meet_again_before_they_wait_together():
    """The first warp's lanes wait for a block each. Then lane 3 alone arrives at the mbarrier that all wait for."""
    text = cuda.kernel(
        FLOATS,
        "@%leader mbarrier.init.shared.b64 [bar], 1; bar.warp.sync -1; setp.eq.u32 %p1, %block, 4; @!%p1 bra WORK;",
        "and.b32 %r0, %t, 3; mad.wide.u32 %d0, %r0, 4, %y;",
        "POLL: ld.acquire.gpu.global.b32 %r1, [%d0]; setp.eq.u32 %p0, %r1, 0; @%p0 bra POLL; bar.warp.sync -1;",
        "setp.ne.u32 %p0, %t, 3; @%p0 bra SKIP; mbarrier.arrive.shared.b64 _, [bar]; SKIP:",
        wait("bar", "0"),
        "WORK: setp.ge.u32 %p0, %block, 3; selp.b32 %r2, 100, 1, %p0;",
        loop("%r2", repeat(64, "ex2.approx.ftz.f32 %f@i, %f@i;")),
        KEEP,
        "mad.wide.u32 %d0, %block, 4, %y; @%leader red.release.gpu.global.add.u32 [%d0], 1;",
    )
    assert estimate(text, blocks=5, threads=32)["cycles"] == approx(2 * 100 * 64 * 8, rel=0.1)


# ---- The shortcuts

PROGRAMS = {
    "gemm": ["samples/gemm.tile", "M=1280", "N=1536", "K=2048"],
    "attention": ["samples/attention.tile", "H=3", "S=1024", "scale=0.1"],
    "softmax": ["samples/softmax.tile", "R=2000", "-DN=1024"],
}


@pytest.mark.parametrize(
    ("program", "target"),
    [("gemm", "sm_90a"), ("gemm", "sm_100a"), ("gemm", "gfx942"), ("attention", "sm_90a"), ("softmax", "sm_80")],
)
def test_a_sample_gives_the_time_of_the_whole_run_and_neither_beats_the_floor(program, target):
    path, *values = PROGRAMS[program]

    def run(mode, effort):
        settings = {"HEDDLE_EMU_TIMING": mode, "HEDDLE_EMU_FIGURES": f"units=16,peak_gbs=500,effort={effort}"}
        return json.loads(heddle("estimate", ROOT / path, "-t", target, "--json", *values, env=settings).stdout)

    whole, sample = run("whole", 1), run("1", 0.02)
    assert sample["sampled"] and not whole["sampled"]
    assert sample["seconds"] == approx(whole["seconds"], rel=0.1)
    assert (sample["flops"], sample["bytes"]) == approx((whole["flops"], whole["bytes"]), rel=0.1)
    assert all(each["seconds"] >= each["floor_seconds"] > 0 for each in (whole, sample))


ALL_MEET = """bar.sync 0; @%leader red.release.gpu.global.add.u32 [%x], 1;
POLL: ld.acquire.gpu.global.b32 %r1, [%x]; setp.lt.u32 %p0, %r1, 16; @%p0 bra POLL;"""


def whole_and_sample(text, figures):
    """Of 16 blocks, with a unit each."""
    settings = {"figures": f"units=16,peak_gbs=200,{figures}"}
    whole, sample = (
        estimate(text, blocks=16, threads=256, settings={"timing": mode, **settings}) for mode in ("whole", 1)
    )
    assert sample["sampled"] and not whole["sampled"]
    return whole, sample


@pytest.mark.parametrize(("mib", "least", "most"), [(2, 2, 2), (16, 16 + 3 * (16 - 6), 4 * 16)])
def test_a_late_phase_finds_in_l2_what_an_early_one_left_there(mib, least, most):
    """The blocks fill y, wait for each other, and read it three times. Each time, L2 can hold 6 MiB of it."""

    def sweep(access, name):
        return "mov.b64 %d2, %d1;" + loop(16 * mib, access, "add.s64 %d2, %d2, 65536;", name=name)

    text = cuda.kernel(
        OWN_VECTOR,
        sweep("st.global.v4.b32 [%d2], {%t, %t, %t, %t};", "fill"),
        ALL_MEET,
        loop(3, sweep("ld.global.cg.v4.b32 {%r4,%r5,%r6,%r7}, [%d2]; add.s32 %v, %v, %r4;", "read")),
        "st.shared.b32 [%own], %v;",
    )
    whole, sample = whole_and_sample(text, f"l2_mib=6,effort={mib / 1000}")
    assert sample["bytes"] == approx(mib * MIB, rel=0.01)
    assert least <= round(whole["memory_bytes"] / MIB) <= most
    assert sample["memory_bytes"] == approx(whole["memory_bytes"], rel=0.02)
    assert sample["seconds"] == approx(whole["seconds"], rel=0.1)


def test_blocks_that_wait_for_each_other_share_lines_though_some_mask_loads_off():
    """Each pair of blocks reads the same part of y. One of the two makes three more loads a trip."""
    read = "ld.global.cg.v4.b32 {%r4,%r5,%r6,%r7}, [%d1]; add.s32 %v, %v, %r4;"
    text = cuda.kernel(
        ALL_MEET,
        "shr.u32 %r0, %block, 1; mad.lo.u32 %r0, %r0, 256, %t; mad.wide.u32 %d1, %r0, 16, %y;",
        "and.b32 %r0, %block, 1; setp.eq.u32 %p1, %r0, 1;",
        loop(128, read, repeat(3, "@%p1 " + read), "add.s64 %d1, %d1, 32768;"),
        "st.shared.b32 [%own], %v;",
    )
    whole, sample = whole_and_sample(text, "l2_mib=1,effort=0.002")
    assert whole["memory_bytes"] < 5 * MIB and sample["memory_bytes"] == approx(whole["memory_bytes"], rel=0.05)
    assert sample["seconds"] == approx(whole["seconds"], rel=0.1)


def test_the_recorded_unit_takes_its_share_of_a_queue():
    """Each warp takes jobs until none is left. A record follows their stores to shared memory, and a count does not."""
    text = cuda.kernel(
        FLOATS,
        "NEXT: mov.b32 %r1, 0; and.b32 %r0, %t, 31; setp.eq.u32 %p1, %r0, 0; @%p1 atom.global.add.u32 %r1, [%x], 1;",
        "shfl.sync.idx.b32 %r1, %r1, 0, 31, -1; setp.ge.u32 %p1, %r1, 1024; @%p1 bra DONE;",
        loop(32, KEEP, "st.global.b32 [%yt], %t;"),
        "bra NEXT; DONE:",
    )
    whole, sample = whole_and_sample(text, "effort=0.3")
    assert sample["seconds"] == approx(whole["seconds"], rel=0.1)


def test_a_grid_of_millions_is_planned_in_part():
    text = cuda.kernel(FLOATS, repeat(64, "ex2.approx.ftz.f32 %f@i, %f@i;"), KEEP)
    small, large = (estimate(text, blocks=n, settings={"figures": "effort=0.05"}) for n in (1 << 14, 1 << 30))
    assert large["cycles"] == approx(small["cycles"] << 16, rel=0.15)


# ---- What it writes, and refuses


def test_the_waits_name_their_line_and_the_trace_shows_them(folder):
    found = estimate(COPY, settings={"trace": "%s.json"})
    longest = found["waits"][0]
    assert (longest["reason"], longest["instruction"]) == ("memory", "st.global.v4.b32") and longest["share"] > 0.5
    spans = [event for event in json.loads((folder / "k.json").read_text())["traceEvents"] if event["ph"] == "X"]
    assert {span["name"] for span in spans} >= {"issue", "memory"}
    assert {span["args"]["line"] for span in spans if span["name"] == "memory"} == {longest["line"]}
    assert max(span["ts"] + span["dur"] for span in spans) <= 1e6 * found["seconds"]
    assert waits_for(found, "matrix") == 0


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("figures", "warm=1,colck_mhz=1", "from 'colck_mhz=1' on"),
        ("figures", "units=0", "from 'units=0' on"),
        ("registers", "k=many", "from 'k=many' on"),
        ("timing", "yes", "from 'yes' on"),
        ("trace", "/nowhere/trace.json", "cannot write '/nowhere/trace.json'"),
    ],
)
def test_a_wrong_setting_is_named(capfd, name, value, said):
    assert said in fault(capfd, estimate, COPY, settings={name: value})


def test_a_kernel_that_hangs_or_traps_has_no_estimate(capfd):
    hangs = cuda.kernel("@%leader mbarrier.init.shared.b64 [bar], 1; bar.sync 0;", wait("bar", "0"), before=SHARED)
    assert "deadlock" in fault(capfd, estimate, hangs)
    assert "trap" in fault(capfd, estimate, cuda.kernel("setp.eq.u32 %p0, %block, 5; @%p0 trap;"), blocks=8)


def test_each_gpu_states_the_error_that_was_recorded_for_it():
    rows = read_rows()
    for target, held in grouped(held_back(rows), lambda row: row.target).items():
        errors = errors_of({row: row.recorded for row in held if row.recorded})
        text = hip.kernel("") if target.startswith("gfx") else cuda.kernel().replace("sm_90a", target)
        stated = estimate(text, settings={"target": target})["error"]
        assert stated == approx({"median": errors.median, "p90": errors.ninth_decile, "rows": errors.rows}, abs=1e-3)
