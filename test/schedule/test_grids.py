"""What each grid of a kernel waits for, and that no order of blocks can change the answer or hang."""

import json
import re

import numpy as np
import pytest

from generator.chains import chain
from generator.trial import Trial
from harness import ROOT, heddle, run
from schedule.grid_cases import CASES
from schedule.sweep import Subject

TARGETS = ["sm_90a", "sm_100a", "gfx942"]
LAYERS, BRANCHES, RELAY, VECTORS = CASES


def compiled(source, tmp_path, *flags):
    path = tmp_path / "kernel.tile"
    path.write_text(source)
    return heddle(path, *flags)


def waits_of(path, target="sm_90a"):
    """The rows of the picture that `explain` draws."""
    said = heddle("explain", path, "-t", target).stdout
    return [row.replace(" ", "") for row in re.findall(r"^ +\d+ line \d+ +((?: +[.#+])+)", said, re.MULTILINE)]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("units", "starved", "most_units"), [(1, 0, 1), (4, 1, 4), (4, 5, 3), (132, 4, 132)])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_any_order_of_blocks_gives_the_answer(case, target, units, starved, most_units):
    _, arguments, outputs = case.data()
    env = {"HEDDLE_EMU_UNITS": str(units), "HEDDLE_EMU_STARVE": str(starved), "HEDDLE_EMU_SEED": str(starved)}
    got = run(case.path, "-t", target, "--on=emu", f"--max-units={most_units}", env=env, **arguments)
    for name, want in outputs.items():
        np.testing.assert_array_equal(got[name], want)


@pytest.mark.parametrize("seed", [*range(12), 100156, 100197, 200082])
def test_random_chains(seed):
    """The last three have a grid that may follow itself, and one whose index is known only under its branch."""
    program = chain(seed)
    fault = Trial(TARGETS[seed % len(TARGETS)], "auto", seed, 2 + seed % 4, "emulate").fault(program)
    assert not fault, f"{program.source()}{fault}"


def test_a_ring_that_a_late_producers_threads_fill_is_not_taken_over():
    assert not Trial("sm_90a", "spatial", 300264, 2, "emulate").fault(chain(300264))


def test_each_grid_waits_for_what_it_needs():
    assert waits_of(LAYERS.path) == ["#+", "+#"]
    assert waits_of(ROOT / "samples/winograd.tile") == ["....", "....", "#+..", "..+."]
    assert waits_of(BRANCHES.path)[:5] == [".......", ".......", ".+.....", "#......", "..#...."]


def test_independent_grids_share_a_launch_with_no_barrier(tmp_path):
    source = """kernel both(X: f32[512], Y: out f32[1024]) {
        grid i in tiles(512, 128) { Y.at[0..512][i] = X[i]; }
        grid i in tiles(512, 64) { Y.at[512..1024][i] = -X[i]; }
    }"""
    x, statistics = np.arange(512, dtype=np.float32), tmp_path / "statistics"
    got = run(source, "-t", "sm_90a", "--on=emu", env={"HEDDLE_EMU_STATS": str(statistics)}, X=x)
    np.testing.assert_array_equal(got["Y"], np.concatenate([x, -x]))
    assert json.loads(statistics.read_text())["blocks"] == 4 + 8
    assert not re.search("grid_|cooperative", compiled(source, tmp_path, "--emit=schedule").stdout)


TWO_PRODUCTS = """kernel two(X: f16[M, K], U: f16[K, K], V: f16[K, K], rows: i32[M], Y: out f32[M, K]) {
    let H = scratch((M, K), f16);
    let layer = fn(a, B, C) {
        grid m in tiles(M, 128), n in tiles(K, 256) {
            var acc = zeros((m, n));
            for k in tiles(K, 64) { acc += a(m, k) @ B[k, n]; }
            C[m, n] = acc;
        }
    };
    layer(fn(m, k) => X[FIRST, k], U, H);
    layer(fn(m, k) => H[m, k], V, Y);
}"""


@pytest.mark.parametrize(
    ("target", "first", "kept"),
    [("sm_100a", "m", "pair"), ("sm_100a", "rows[m]", "cluster"), ("sm_90a", "rows[m]", "cluster")],
)
def test_a_grid_keeps_its_clusters_and_pairs(target, first, kept, tmp_path):
    source = TWO_PRODUCTS.replace("FIRST", first)
    ir = compiled(source, tmp_path, "-t", target, "--aligned", "--emit=schedule").stdout
    assert re.search(rf"copy .*{kept}", ir[ir.rindex(" grid ") :])
    assert "head_start" in ir or first != "m"
    rng = np.random.default_rng(0)
    x, u, v = (rng.integers(-1, 2, shape).astype(np.float32) for shape in ((500, 128), (128, 128), (128, 128)))
    got = run(source, "-t", target, "--on=emu", X=x, U=u, V=v, rows=np.arange(500, dtype=np.int32))
    np.testing.assert_array_equal(got["Y"], x @ u @ v)


def test_weights_stream_while_their_grid_waits():
    said = heddle("explain", ROOT / "samples/llama/llama.tile", "-k", "decode", "--aligned").stdout
    waiters = re.findall(r"^ +\d+ line \d+ .*#.*   (.*)", said, re.MULTILINE)
    assert len(waiters) == 5 and not any(re.search("(^|, )(producer|block)", each) for each in waiters), said


def head_starts_of(path, *flags):
    """The grids, counted from 1, in which a producer starts early, with those that it starts."""
    said = heddle("explain", path, "--aligned", "--no-assemble", *flags).stdout
    rows = re.findall(r"^ +(\d+) line \d+ +(?: +[.#+])+.*head start for (.*)", said, re.MULTILINE)
    return {int(host): sorted(map(int, re.findall(r"\d+", guests))) for host, guests in rows}


@pytest.mark.parametrize("target", ["sm_90a", "sm_100a"])
def test_producers_run_ahead_across_grids_and_round_loops(target):
    llama = head_starts_of(ROOT / "samples/llama/llama.tile", "-k", "decode", "-t", target)
    assert llama == {3: [4], 4: [5], 5: [6], 6: [2, 7]}  # Attention reads only what the kernel writes.
    assert head_starts_of(RELAY.path, "-t", target) == {1: [1]}
    assert head_starts_of(VECTORS.path, "-t", target) == {1: [1, 3, 6], 3: [1, 6]}


def estimate(path, *words):
    return json.loads(heddle("estimate", path, "--json", *words).stdout.splitlines()[-1])["seconds"]


def test_a_head_start_shortens_a_chain_of_streams(tmp_path):
    ir = heddle(VECTORS.path, "--aligned", "--emit=schedule").stdout
    paths = [tmp_path / name for name in ("with.ir", "without.ir")]
    paths[0].write_text(ir)
    paths[1].write_text(re.sub(r".*head_start.*\n", "", ir))
    early, late = (estimate(path, "L=1", "D=2048") for path in paths)
    assert early < 0.99 * late


@pytest.mark.parametrize("target", ["sm_80", "gfx942"])
def test_with_no_producer_weights_load_before_the_wait(target):
    ir = heddle(VECTORS.path, "-t", target, "--aligned", "--emit=schedule").stdout
    assert re.search(r"load .*f16\[16, 256\].*\n(?:(?!.* (?:grid|for) ).*\n)*? +grid_wait", ir)


def test_counters_serve_in_inner_loops_and_between_runs_of_one_grid():
    assert waits_of(VECTORS.path)[4][3] == "+"
    assert waits_of(RELAY.path) == ["+"]


@pytest.mark.parametrize(("case", "target"), [(RELAY, "sm_90a"), (LAYERS, "sm_100a"), (VECTORS, "gfx942")], ids=str)
def test_a_graph_replays_on_the_workspace_that_it_left(case, target, tmp_path):
    assert not Subject(case, case.program).fault(target, units=4, seed=1, replays=2, cache=tmp_path)


def test_a_scalar_loop_waits_once():
    ir = heddle(ROOT / "samples/conjugate_gradient.tile", "--aligned", "--emit=schedule").stdout
    sums = re.findall(r"^( +)%\d+ = for .*\n((?:\1  .*\n){1,5})\1}", ir, re.MULTILINE)
    assert len(sums) >= 3 and not any("grid_" in body for _, body in sums)


def test_amd_grids_share_the_warps_that_suit_them_together(tmp_path):
    """The first grid alone would take eight, which thin products cannot use."""
    source = """kernel thin(X: f32[16, 2048], W: f16[L, 2048, 2048], Y: out f32[L, 16, 2048]) {
        let H = scratch((16, 2048), f16);
        grid m in 0..16 { H[m, :] = X[m, :] / max(X[m, :]); }
        for l in 0..L {
            grid n in tiles(2048, 32) {
                var acc = zeros((16, n));
                for k in tiles(2048, 64) { acc += H[:, k] @ W[l, n, k].T; }
                Y[l, :, n] = acc;
            }
        }
    }"""
    ir = compiled(source, tmp_path, "-t", "gfx950", "--aligned", "--emit=schedule").stdout
    assert int(re.findall(r"launch .*warps = (\d+)", ir)[0]) <= 4


def test_grids_of_products_keep_a_second_block():
    ir = heddle(ROOT / "samples/mixture_of_experts.tile", "--aligned", "--emit=schedule").stdout
    assert set(re.findall(r"blocks=(\d)", ir)) == {"2"}


def test_a_long_grid_starts_with_what_is_still_cached(tmp_path):
    path = tmp_path / "kernel.tile"
    path.write_text("""kernel twice(X: f32[N], Y: out f32[N]) {
        let H = scratch((N,), f32);
        grid i in tiles(N, 1024) { H[i] = X[i] + 1; }
        grid i in tiles(N, 1024) { Y[i] = H[i] * 2; }
    }""")
    count, small_gpu = 1 << 20, {"HEDDLE_EMU_FIGURES": "units=2,l2_mib=4"}
    found = json.loads(heddle("estimate", path, "--json", f"N={count}", env=small_gpu).stdout)
    assert found["memory_bytes"] < 3.8 * 4 * count  # In the same order, all of H would be fetched again.


def test_a_remark_says_why_a_barrier_stays():
    said = heddle(ROOT / "samples/group_by.tile", "--remarks", "--emit=schedule").stderr
    assert "waits for all of the grid on line 13: the tiles of 'units' that an iteration touches there do not" in said


def test_prints_keep_the_order_of_their_grids(tmp_path):
    path = tmp_path / "kernel.tile"
    path.write_text('kernel say() { grid _ in 0..4 { print("first"); } grid _ in 0..4 { print("second"); } }')
    said = heddle("run", path, "-t", "sm_90a", "--on=emu", env={"HEDDLE_EMU_STARVE": "0"}).stdout
    assert re.findall("first|second", said) == ["first"] * 4 + ["second"] * 4


@pytest.mark.parametrize(
    ("target", "driver", "dependent"),
    [("sm_90a", "13.0", True), ("sm_100a", "13.0", True), ("sm_90a", "12.2", False), ("sm_80", "13.0", False)],
)
def test_a_launch_overlaps_the_one_before_where_it_can(target, driver, dependent, tmp_path):
    statistics, x = tmp_path / "statistics", np.ones((64, 64), np.float32)
    env = {"HEDDLE_EMU_STATS": str(statistics), "HEDDLE_EMU_DRIVER": driver}
    got = run(ROOT / "samples/gemm.tile", "-t", target, "--on=emu", env=env, A=x, B=x)
    assert (got["C"] == 64).all() and json.loads(statistics.read_text())["dependent"] == dependent
