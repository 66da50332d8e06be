"""How compile time and memory grow with ten times the statements."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness import HEDDLE

from .process import Command, Cost, costs_of


def arithmetic(count: int) -> str:
    body = "".join(f"x = where(x > {i}.5, x * y - {i}.25, y + x);\n" for i in range(count))
    return f"""kernel k(X: f32[N], Y: inout f32[N]) {{ grid i in tiles(N, 1024) {{
        let y = Y[i]; var x = X[i]; {body} Y[i] = x; }} }}"""


def branches(count: int) -> str:
    body = "".join(f"if X[r, {i}] > 0 {{ x += X[r + {i}, :] - sum(x); }}\n" for i in range(count))
    return f"""kernel k(X: f32[N, 512], Y: out f32[N, 512]) {{ grid r in 0..N {{
        var x = X[r, :]; {body} Y[r, :] = x; }} }}"""


def products(count: int) -> str:
    body = "".join(f"for k in tiles(K, 64) {{ c += A[{i}, m, k] @ B[k, n]; }}\n" for i in range(count))
    return f"""kernel k(A: bf16[L, M, K], B: bf16[K, N], C: out f32[M, N]) {{
        grid m in tiles(M, 64), n in tiles(N, 64) {{ var c = zeros((m, n)); {body} C[m, n] = c; }} }}"""


PROGRAMS: list[tuple[str, Callable[[int], str], int]] = [
    ("lines of arithmetic", arithmetic, 100),
    ("branches that reduce", branches, 20),
    ("loops of products", products, 3),
]


@dataclass(frozen=True)
class Growth:
    name: str
    count: int
    output: str
    small: Cost
    large: Cost


def measure_growth(runs: int) -> list[Growth]:
    found = []
    with tempfile.TemporaryDirectory() as folder:
        for name, write, count in PROGRAMS:
            for target, suffix in [("sm_90a", ".cubin"), ("gfx942", ".hsaco")]:
                commands = []
                for size in (count, 10 * count):
                    source = Path(folder) / f"{size}.tile"
                    source.write_text(write(size))
                    output = source.with_suffix(suffix)
                    commands.append(Command([HEDDLE, source, "-t", target, "--aligned", "-o", output]))
                found.append(Growth(name, count, target, *costs_of(commands, runs)))
    return found
