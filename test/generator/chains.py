"""Random chains of grids that pass a few square tensors on: shifted, turned, gathered, multiplied and overwritten.

Each grid stores whole numbers below 5, or adds such, so no value outgrows an f16.
"""

from generator.program import Program, Statement
from generator.scope import Maker

MOST_ROWS = 208
WIDTHS = {32: 1, 64: 4, 128: 3, 48: 0.4}


class Chain:
    def __init__(self, m: Maker) -> None:
        self.m, self.size = m, m.size(MOST_ROWS)
        self.pool = [m.tensor("f16", [self.size] * 2, "inout").name for _ in range(m.rng.randint(2, 4))]
        self.weights = m.tensor("f16", [self.size] * 2).name
        self.rows = m.table(self.size, 0, MOST_ROWS)
        self.latest = self.pool[0]

    def count(self) -> str:
        name = self.m.name("N")
        self.m.program.sizes[name] = self.m.pick({0: 1, 1: 1, 2: 4, 3: 2})
        return name

    def shifted(self, span: str, scalars: list[str]) -> str:
        shifts = {"": 8, " + 1": 1, " - 1": 1, " + 64": 1, " - 40": 1, f" + {self.size} / 2": 0.5}
        return span + self.m.pick(shifts | {f" + {scalar}": 1 for scalar in scalars})

    def term(self, body: list[Statement], source: str, other: str, scalars: list[str]) -> str:
        """A tile of the iteration's shape that reads `source`."""
        m, (row, column) = self.m, (self.shifted(span, scalars) for span in "mn")
        kind = m.pick({"tile": 5, "turned": 1.5, "gathered": 1, "rows": 1, "product": 4, "view": 0.7})
        if kind in ("rows", "product"):
            total, b = m.name("total"), m.pick({self.weights: 3, other: 1})
            added = f"sum(f32({source}[{row}, k]), axis = 1, keepdims = true)"
            if kind == "product":
                added = m.pick({f"{source}[{row}, k] @ {b}[k, n]": 3, f"{b}[m, k] @ {source}[{column}, k].T": 1})
            loop = f"for k in tiles({self.size}, 64) {{ {total} += {added}; }}"
            body.append(Statement(f"var {total} = zeros((m, n)); {loop}"))
            return total
        return {
            "tile": f"{source}[{row}, {column}]",
            "turned": f"{source}[{column}, {row}].T",
            "gathered": f"{source}[{self.rows}[m], {column}]",
            "view": f"{source}.at[16..{self.size}, :][{row}, {column}]",
        }[kind]

    def grid(self, scalars: list[str]) -> Statement:
        m = self.m
        reads_latest = m.chance(0.85)
        target = m.rng.choice([name for name in self.pool if name != self.latest or not reads_latest])
        others = [name for name in self.pool if name != target]
        sources = [self.latest if reads_latest else self.weights, *m.rng.sample(others, int(m.chance(0.3)))]
        half = f"{self.size} / 32 * 16"
        covered = m.pick({self.size: 10, half: 1, f"{half}..{self.size}": 1})
        heads = [f"m in tiles({covered}, {m.pick(WIDTHS)})", f"n in tiles({self.size}, {m.pick(WIDTHS)})"]
        head = Statement(f"grid {', '.join(heads[:: m.pick({1: 4, -1: 1})])}{m.hints(on_grid=True)} {{")
        head.body = []
        terms = [f"f32({self.term(head.body, source, m.rng.choice(others), scalars)})" for source in sources]
        row = m.pick({"m": 10, "m + 16": 1, "m - 5": 0.5, f"{self.size} - 1 - index(m)": 0.7})
        terms += [f"f32({target}[{row}, n])"] * m.chance(0.15)
        terms += [f"f32({scalar})" for scalar in scalars if m.chance(0.5)]
        value = f"f16(i32({' + '.join(terms)}) % 5)"
        store = m.pick({"{0} = {1};": 10, "atomic_add({0}, {1});": 1, "if m.start != 64 {{ {0} = {1}; }}": 1})
        head.body.append(Statement(store.format(f"{target}[{row}, n]", value)))
        self.latest = target
        return head

    def extend(self, block: list[Statement], scalars: list[str], grids: int, depth: int) -> None:
        m = self.m
        while grids > 0:
            kinds = {"grid": 10, "scalar": 0.8, "for": 2.5 - depth, "if": 0.7, "while": 0.3}
            kind = m.pick(kinds if depth < 2 else {"grid": 1})
            name, inside = m.name("s"), m.rng.randint(1, min(grids, 3))
            if kind == "grid":
                block.append(self.grid(scalars))
            elif kind == "scalar":
                block.append(Statement(f"let {name} = i32({m.rng.choice(self.pool)}[1, 2]) % 5;"))
                scalars = [*scalars, name]
            else:
                heads = {
                    "for": f"for {name} in 0..{self.count()} {{",
                    "if": f"if ({' + '.join([self.count(), *scalars])}) % 3 != 0 {{",
                    "while": f"var {name} = 0; while {name} < 2 {{ {name} += 1;",
                }
                head = Statement(heads[kind])
                head.body = []
                self.extend(head.body, scalars + [name] * (kind != "if"), inside, depth + 1)
                block.append(head)
            grids -= {"grid": 1, "scalar": 0}.get(kind, inside)


def chain(seed: int) -> Program:
    m = Maker(seed)
    Chain(m).extend(m.program.body, [], m.rng.randint(2, 5), 0)
    return m.program
