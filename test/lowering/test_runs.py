"""Gathers whose rows come in runs, as pages do. What lies past a sequence's end must never be seen."""

import numpy as np
import pytest

from harness import run

PAGED = """
kernel paged(X: f16[64, 128], cache: f16[P, PAGE, 128], pages: i32[L], first: i32, length: i32, Y: out f32[64, 128]) {
    require first % 16 == 0 && first >= 0;
    grid _ in 0..1 {
        var acc = zeros((64, 128));
        for k in tiles(first..length, 64) {
            let rows = cache[pages[index(k) / PAGE], index(k) % PAGE, :];
            acc += f16(X[:, :] @ rows.T) @ rows;
        }
        Y[:, :] = acc;
    }
}
"""


@pytest.mark.parametrize("target", ["sm_90a", "sm_100a", "gfx950"])
@pytest.mark.parametrize(("page", "first", "length"), [(16, 0, 149), (32, 48, 192), (5, 16, 90)])
def test_pages_in_any_order(target, page, first, length):
    rng = np.random.default_rng(page)
    x, rows = rng.integers(-1, 2, (64, 128)), rng.integers(-1, 2, (length, 128))
    pages = rng.permutation(length // page + 2).astype(np.int32)
    pages[1] = -1 if page == 16 else pages[1]  # A page outside the cache reads as 0.
    cache, where = np.full((len(pages), page, 128), np.nan, np.float32), pages[np.arange(length) // page]
    rows[where < 0] = 0
    cache[where[where >= 0], (np.arange(length) % page)[where >= 0]] = rows[where >= 0]
    values = {"X": x, "cache": cache, "pages": pages, "first": first, "length": length}
    got = run(f"const PAGE = {page};" + PAGED, "-t", target, "--on=emu", **values)["Y"]
    np.testing.assert_array_equal(got, x @ rows[first:].T @ rows[first:])
