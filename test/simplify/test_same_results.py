"""Simplifying changes no result: random programs, run by the reference interpreter before and after.

The programs lean on what the rules reason about: wrapping, ranges, requirements, short spans and shape ops. All
their numbers are integers, so the results must agree to the bit. HEDDLE_SEEDS asks for more of them.
"""

import os
import random

import numpy as np
import pytest

from harness import heddle, run

SEEDS = int(os.environ.get("HEDDLE_SEEDS", "25"))
EDGES = [0, 1, 2, 3, 4, 7, 8, 16, 31, 32, 64, 100, -1, -2, -8, -64, 2**31 - 1, -(2**31), 2**30, 2**31 - 64]
TYPES = ["i8", "u8", "i16", "u16", "u32", "i64", "u64"]
OPERATORS = ["+", "+", "-", "-", "*", "/", "%", "&", "|", "^", "<<", ">>"]
# Each with a way to meet it.
REQUIREMENTS = [
    ("N % 8 == 0", lambda v: v.update(N=v["N"] // 8 * 8)),
    ("N % 6 == 0 && N <= 48", lambda v: v.update(N=v["N"] // 6 * 6)),
    ("a >= 0 && a <= N", lambda v: v.update(a=v["a"] % (v["N"] + 1))),
    ("b > 0 && !(b > 9)", lambda v: v.update(b=v["b"] % 9 + 1)),
    ("(a & 3) == 0", lambda v: v.update(a=v["a"] & ~3)),
    ("a + 1 > 0", lambda v: v.update(a=v["a"] % 50)),
    ("N != 0", lambda v: v.update(N=v["N"] + 1)),
]


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.slots = 0

    def scalar(self, names, depth=3):
        if depth == 0 or self.random.random() < 0.15:
            return self.pick([self.pick(names), self.pick(names), f"i32({self.pick(EDGES)})"])
        x, y = self.scalar(names, depth - 1), self.scalar(names, self.random.randrange(depth))
        kind, other = self.pick(TYPES), self.pick(OPERATORS)
        return self.pick(
            [
                f"({x} {other} {y})",
                f"({x} {other} {y})",
                f"(({x} {self.pick(OPERATORS)} {y}) {other} {y})",
                f"({x} {other} {self.pick(EDGES)})",
                f"i32({kind}({x}) {other} {kind}({y}))",
                f"i32((i64({x}) {other} i64({y})) >> {self.pick([1, 31, 32])})",
                f"i32({kind}({x}) < {kind}({y}))",
                f"{self.pick(['minimum', 'maximum', 'cdiv'])}({x}, {y})",
                f"{self.pick(['abs', '-', '~'])}({x})",
                f"({self.condition(names, depth - 1)} ? {x} : {y})",
            ]
        )

    def condition(self, names, depth=1):
        test = f"{self.scalar(names, depth)} {self.pick(['<', '<=', '==', '!=', '>'])} {self.scalar(names, depth // 2)}"
        return self.pick([test, test, f"!({test})", f"{test} {self.pick(['&&', '||'])} a < b"])

    def vector(self, span, depth=2):
        if depth == 0:
            move = self.pick(["1", "a", "b", "8"])
            return self.pick(
                [
                    f"X[{span}]",
                    f"X[{span} + {move}]",
                    f"X[{span} - {move}]",
                    f"i32(A[1, {span}])",
                    f"X[index({span}) ^ 1]",
                    f"index({span})",
                    f"i32(index({span}) {self.pick(['<', '<='])} {self.pick(['N', 'a', f'{span}.end'])})",
                    f"full(({span},), b)",
                ]
            )
        x, y = self.vector(span, depth - 1), self.vector(span, self.random.randrange(depth))
        rows = f"A[0..4, {span}]"
        return self.pick(
            [
                x,
                f"({x} {self.pick('+-*')} {y})",
                f"i32({self.pick(TYPES)}({x}))",
                f"where({x} < {y}, {x}, 3)",
                f"sum(i32({rows}).T + {x}[:, new], axis=1)",
                f"max(({x}[:, new] * {y}[new, :]).T, axis=1)",
                f"({x} + sum({rows} @ A[0..2, {span}].T + 1))",
            ]
        )

    def record(self, value):
        self.slots += 1
        return f"Y[{self.slots - 1}] = Y[{self.slots - 1}] * 31 + {value};"

    def loop(self, names):
        width = self.pick([1, 2, 4, 6, 8, 16])
        start = self.pick(["0", "0", "a", "8", "-4", "N - 20"])
        end = self.pick(["N", "N", "N - 1", "minimum(N, a)", "24", f"({start}) + {width}"])
        bounds = f"maximum({start}, a > 99 ? 99 : -9)..minimum({end}, 99)" if "a" in start else f"{start}..{end}"
        spans = self.pick(["tiles({})", "tiles({})", "reversed(tiles({}))"]).format(f"{bounds}, {width}")
        inner = [*names, "k.start", "k.end", "k.size", "k.start", "carried"]
        body = [self.record(self.scalar(inner, 2)), self.record(f"i32({self.condition(inner, 0)})")]
        body += [self.record(f"{self.pick(['sum', 'sum', 'max'])}({self.vector('k')})") for _ in range(3)]
        body += [self.record(f"sum(pad({self.vector('k', 0)}, {self.pick('07')}))")]
        body += [f"Z[k + {self.pick('01b')}] += {self.vector('k', 1)};"]
        body += [f"if {self.condition(inner)} {{ {self.pick(['break;', 'continue;', 'carried += 4;'])} }}"]
        self.random.shuffle(body)
        step = self.pick(["carried += 8;", "carried = carried;", f"carried = {self.scalar(inner, 1)};"])
        return [
            f"var carried = {self.scalar(names, 1)};",
            f"for k in {spans} {{",
            *body,
            step,
            "}",
            self.record("carried"),
        ]

    def program(self, requirement):
        names = ["a", "b", "N"]
        lines = [self.record(self.scalar(names)) for _ in range(20)]
        lines += [line for _ in range(5) for line in self.loop(names)]
        return "\n".join(
            [
                f"kernel test(X: i32[N], A: i8[4, N], a: i32, b: i32, Y: inout i32[{self.slots}], Z: inout i32[N]) {{",
                f"require {requirement};",
                "grid once in 0..1 {",
                *lines,
                "}}",
            ]
        )


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_program(seed, tmp_path):
    writer, numbers = Writer(seed), np.random.default_rng(seed)
    requirement, meet = writer.pick(REQUIREMENTS)
    source = writer.program(requirement)
    written, plain, simplified = (tmp_path / name for name in ("test.tile", "plain.ir", "simplified.ir"))
    written.write_text(source)
    plain.write_text(heddle(written, "--emit=ir").stdout)
    simplified.write_text(heddle(plain, "--pass=simplify").stdout)
    assert simplified.read_text() != plain.read_text()
    for _ in range(3):
        values = {"N": writer.random.randrange(48), "a": writer.pick(EDGES), "b": writer.pick(EDGES)}
        meet(values)
        size = values.pop("N")
        values["X"] = numbers.integers(-99, 99, size, dtype=np.int32)
        values["A"] = numbers.integers(-99, 99, (4, size), dtype=np.int8)
        values["Y"], values["Z"] = np.zeros(writer.slots, np.int32), np.zeros(size, np.int32)
        before, after = run(written, "--on=ref", **values), run(simplified, "--on=ref", **values)
        for name in "YZ":
            np.testing.assert_array_equal(after[name], before[name], err_msg=source)
