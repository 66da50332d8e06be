"""What the elaborator computes at compile time is NumPy's value too, on every pair of edge values."""

import operator

import numpy as np
import pytest

from language.elements import edges, is_float
from language.kernel import Kernel
from language.lanes import ARITHMETIC, ON_INTEGERS
from targets import MAIN_TARGET


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("t", ["i8", "i32", "u32", "i64", "f16", "f32", "f64"])
def test_constants_with_a_type(t):
    k = Kernel(np.random.default_rng(0))
    x, y = (side.ravel() for side in np.meshgrid(edges(t), edges(t)))
    k.items.append(f"const EDGES = ({', '.join(f'{t}({edge.item()!r})' for edge in edges(t))});")
    k.items.append("""fn table(Z, f) {
        static for i in 0..Z.shape[0] { const z = f(EDGES[i % len(EDGES)], EDGES[i / len(EDGES)]); Z[i] = z; }
    }""")
    operators = ARITHMETIC | {"/": operator.truediv, "%": operator.mod} if is_float(t) else ON_INTEGERS
    wide = np.float64 if is_float(t) else x.dtype
    wants = {f"x {symbol} y": apply(x.astype(wide), y.astype(wide)) for symbol, apply in operators.items()}
    wants |= {"x < y": x < y, "x == y": x == y, "minimum(x, y) + 0": np.minimum(x, y) + 0, "abs(x)": np.abs(x)}
    for i, (expression, want) in enumerate(wants.items()):
        k.params.append(f"table{i}: out {t}[{x.size}]")
        k.do(f"table(table{i}, fn(x, y) => {expression});")
        k.leaves(f"table{i}", t, want, what=expression)
    assert k.faults("ref", MAIN_TARGET) == []


def test_integer_literals_are_exact():
    k, numbers = Kernel(np.random.default_rng(0)), [0, 1, -1, 7, -7, 3**25, -(2**63), 2**63 - 1]
    for symbol, apply in ON_INTEGERS.items():
        rights = [0, 1, 63] if symbol in ("<<", ">>") else numbers
        pairs = [(x, y) for x in numbers for y in rights if y or symbol not in "/%"]
        folded = ", ".join(f"({x} {symbol} {y}) % 1000003" for x, y in pairs)
        k.expect(f"stack(({folded}))", "i32", [apply(x, y) % 1000003 for x, y in pairs])
    assert k.faults("ref", MAIN_TARGET) == []
