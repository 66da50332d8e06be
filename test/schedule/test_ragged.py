"""A grid whose inner ranges depend on an outer one runs each iteration once, and finds it without a walk."""

import numpy as np
import pytest

from harness import heddle, run

VISITS = """
kernel visits(starts: i32[S], A: f16[N, 32], seen: inout i32[N, 3], owner: out i32[N], Y: out f32[N, 3, 32]) {
    grid e in 0..S - 1, r in tiles(starts[e]..starts[e + 1], 64), c in 0..1 + e % 3 with (order = ORDER) {
        atomic_add(seen[r, c], 1);
        if c == 0 { owner[r] = e; }
        Y[r, c, :] = A[r, :] @ A[0..32, :];
    }
}
"""


@pytest.mark.parametrize(
    ("target", "ranges", "order", "units"),
    [("sm_90a", 70, "fixed", 3), ("sm_100a", 33, "dynamic", 2), ("gfx942", 130, "fixed", 4), ("sm_80", 32, "fixed", 1)],
)
def test_each_iteration_runs_once(target, ranges, order, units):
    rng = np.random.default_rng(ranges)
    lengths = rng.choice([0, 0, 0, 0, 1, 5, 64, 70], ranges)
    lengths[[0, -1]] = 32, 3
    starts, owner = np.cumsum([0, *lengths], dtype=np.int32), np.repeat(np.arange(ranges), lengths)
    a, wanted = rng.integers(-2, 3, (len(owner), 32)), np.arange(3) <= owner[:, None] % 3
    flags = ["-t", target, "--on=emu", f"--max-units={units}"]
    got = run(VISITS.replace("ORDER", f'"{order}"'), *flags, starts=starts, A=a, seen=np.zeros(wanted.shape, np.int32))
    np.testing.assert_array_equal(got["seen"], wanted)
    np.testing.assert_array_equal(got["owner"], owner)
    np.testing.assert_array_equal(got["Y"][:, 0], a @ a[:32])


def test_every_role_counts_a_warp_of_ranges_at_once(folder):
    (folder / "k.tile").write_text(VISITS.replace("ORDER", '"fixed"'))
    scheduled = heddle("k.tile", "--aligned", "--emit=schedule").stdout
    roles = scheduled.split("role {")[1:]
    assert len(roles) == 2 and all("= scan " in role and ": i32[32]" in role for role in roles)
    assert 'text = "value"' not in scheduled
