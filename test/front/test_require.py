"""The launcher checks a `require` wherever it stands, unless the arguments show that it is not reached."""

from pathlib import Path

import numpy as np
import pytest

from harness import heddle

CHECK = 'require n % 2 == 0, "pairs";'
# For an odd `n`: the body, an `m` that is refused, and one that is not. X[0] is 0.
PLACES = {
    "loop": (f"for _ in 0..m {{ {CHECK} }}", 2, 0),
    "call in a loop": (f"let f = fn() {{ {CHECK} }}; for _ in 0..m {{ f(); }}", 1, -1),
    "grid": (f"grid _ in 0..1, _ in tiles(m, 8) {{ {CHECK} }}", 1, 0),
    "branch": (f"if m > 0 {{ {CHECK} }}", 1, 0),
    "other arm": (f"if m > 0 {{ print(m); }} else {{ {CHECK} }}", 0, 1),
    "after a return": (f"if m > 0 {{ return; }} {CHECK}", 0, 1),
    "while": (f"var k = 0; while m > 0 && k < 3 {{ {CHECK} k += 1; }}", 1, 0),
    "loaded condition": (f"if X[0] > 0 && m > 0 {{ {CHECK} }}", 1, 0),
    "loaded alternative": (f"if !(m > 0 || X[0] > 0) {{ {CHECK} }}", 0, 1),
    "loaded range": (f"if m > 0 {{ for _ in 0..X[0] {{ {CHECK} }} }}", 1, 0),
}


@pytest.mark.parametrize("on", ["ref", "emu"])
@pytest.mark.parametrize("name", PLACES)
def test_places(folder, name, on):
    body, refused, passed = PLACES[name]
    Path("k.tile").write_text(f"kernel k(n: i32, m: i32, X: i32[1]) {{ {body} grid _ in 0..1 {{ print(n % 2); }} }}")
    np.save("X.npy", np.zeros(1, np.int32))
    command = ("run", "k.tile", f"--on={on}", "-tsm_90a", "X=X.npy")
    assert "pairs" in heddle(*command, "n=3", f"m={refused}", status=1).stderr
    heddle(*command, "n=2", f"m={refused}")
    # The compiler has not assumed what was not checked.
    assert heddle(*command, "n=3", f"m={passed}").stdout.split()[-1:] == ([] if "return" in body else ["1"])
