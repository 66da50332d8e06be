"""Random jumps, loops and closures, written both in Heddle and in Python.

The reference runs what the elaborator recorded, so comparing the emulator with it cannot find a fault in how
assignments and jumps become structured IR. Python can. FLOW_PROGRAMS sets how many programs run.
"""

import os
import random

import pytest

from harness import run

INPUTS = range(24)


class Writer:
    """Each method gives a pair of texts: Heddle's, and Python's."""

    def __init__(self, seed):
        self.rng, self.names = random.Random(seed), 0

    def name(self):
        self.names += 1
        return f"v{self.names}"

    def number(self, scope):
        if scope["calls"] and self.rng.random() < 0.2:
            callee, (x, y) = self.rng.choice(scope["calls"]), self.number(scope | {"calls": []})
            return f"{callee}({x})", f"{callee}({y})"
        if self.rng.random() < 0.1:
            (c, d), (x, y), (z, w) = self.condition(scope), self.number(scope), self.number(scope)
            return f"({c} ? {x} : {z})", f"({y} if {d} else {w})"
        a, b = self.rng.choices(scope["read"], k=2)
        text = self.rng.choice([a, "3", f"({a} * 5 + {b} + 1) % 97"])
        return text, text

    def condition(self, scope):
        x, y = self.number(scope)
        if self.rng.random() < 0.2:
            (c, d), (ours, theirs) = self.condition(scope), self.rng.choice([("&&", "and"), ("||", "or")])
            return f"({x} % 2 == 0 {ours} {c})", f"({y} % 2 == 0 {theirs} {d})"
        test = self.rng.choice([" % 3 == 1", " % 2 == 0", " > 20"])
        return x + test, y + test

    def block(self, scope, **changes):
        scope = scope | {"depth": scope["depth"] + 1} | changes
        pairs = [self.statement(scope) for _ in range(self.rng.randint(0, 3))]
        if scope["depth"] > 2 and self.rng.random() < 0.4:
            pairs.append(self.jump(scope))
        return self.joined(pairs)

    def joined(self, pairs):
        lines = [line for _, theirs in pairs for line in theirs.splitlines()] or ["pass"]
        return "{\n" + "\n".join(ours for ours, _ in pairs) + "\n}", "".join(f"\n {line}" for line in lines)

    def jump(self, scope):
        word, (x, y) = self.rng.choice(scope["jumps"]), self.number(scope)
        return (f"return {x};", f"return {y}") if word == "return" else (f"{word};", word)

    def function(self, scope, name):
        argument, own = self.name(), self.name()
        inner = scope | {"read": [*scope["read"], argument, own], "set": [*scope["set"], own], "jumps": ["return"]}
        inner["depth"] += 1
        pairs = [(f"var {own} = {argument};", f"{own} = {argument}")] + [
            self.statement(inner) for _ in range(self.rng.randint(2, 5))
        ]
        result = f"return ({' + '.join(inner['set'])}) % 97"
        outer = [("", f"nonlocal {', '.join(scope['set'])}")] * bool(scope["set"])
        ours, theirs = self.joined([*outer, *pairs, (f"{result};", result)])
        return f"let {name} = fn({argument}) {ours};", f"def {name}({argument}):{theirs}"

    def statement(self, scope):
        kinds = ["set", "set", "let", "var"] + ["if", "if", "if", "for", "static", "while", "fn"] * (scope["depth"] < 4)
        kind, name, (x, y) = self.rng.choice(kinds), self.name(), self.number(scope)
        if kind == "set":
            target = self.rng.choice(scope["set"])
            return f"{target} = ({x} + {target} * 3) % 97;", f"{target} = ({y} + {target} * 3) % 97"
        if kind in ("let", "var"):
            scope["read"], scope["set"] = [*scope["read"], name], scope["set"] + [name] * (kind == "var")
            return f"{kind} {name} = {x};", f"{name} = {y}"
        if kind == "fn":
            pair = self.function(scope, name)
            scope["calls"] = [*scope["calls"], name]
            return pair
        if kind == "if":
            (c, d), (a, b), (e, f) = self.condition(scope), self.block(scope), self.block(scope)
            return f"if {c} {a} else {e}", f"if {d}:{b}\nelse:{f}"
        a, b = self.block(scope, read=[*scope["read"], name], jumps=["break", "continue", "return"])
        if kind == "for":
            return f"for {name} in 0..{x} % 4 {a}", f"for {name} in range({y} % 4):{b}"
        if kind == "static":
            return f"static for {name} in 0..3 {a}", f"for {name} in range(3):{b}"
        c, d = self.rng.choice([("true", "True"), self.condition(scope)])
        ours = f"var {name} = 0; while {c} {{ {name} += 1; if {name} > 3 {{ break; }} {a[1:]}"
        return ours, f"{name} = 0\nwhile {d}:\n {name} += 1\n if {name} > 3: break{b}"


@pytest.mark.parametrize("seed", range(int(os.environ.get("FLOW_PROGRAMS", "60"))))
def test_the_elaborator_keeps_the_meaning(seed):
    ours, theirs = Writer(seed).function({"read": [], "set": [], "calls": [], "depth": 0}, "f")
    python = {}
    exec(theirs, python)
    source = f"kernel k(Y: out i32[{len(INPUTS)}]) {{ grid i in 0..{len(INPUTS)} {{ {ours} Y[i] = f(i); }} }}"
    assert run(source, "--on=ref")["Y"].tolist() == [python["f"](i) for i in INPUTS], source
