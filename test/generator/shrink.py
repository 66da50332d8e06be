"""Cuts a failing program down. No cut raises a bound or adds a trip, so its arithmetic stays exact.

A cut that leaves a name undefined is not looked for: the program then fails in another way, and the cut is undone.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

from generator.program import Expr, Program, Statement, filled


class Shrinker:
    def __init__(self, program: Program, still_fails: Callable[[], bool]) -> None:
        self.program, self.still_fails = program, still_fails

    def attempt(self, holder: Any, key: Any, new: Any) -> bool:
        """Sets `holder[key]`, and keeps the change if the program still fails."""
        old = holder[key]
        holder[key] = new
        if new != old and self.still_fails():
            return True
        holder[key] = old
        return False

    def block(self, owner: Program | Statement) -> None:
        for statement in reversed(owner.body or []):
            body = owner.body or []
            at = next(i for i, each in enumerate(body) if each is statement)
            if self.attempt(vars(owner), "body", body[:at] + body[at + 1 :]):
                continue
            self.block(statement)
            if statement.body is not None and not re.search(r"\bgrid\b", statement.template):
                self.attempt(vars(owner), "body", body[:at] + statement.body + body[at + 1 :])

    def operands(self, owner: Expr | Statement) -> None:
        for at in range(len(owner.operands)):
            any(self.attempt(owner.operands, at, simpler) for simpler in simpler_than(owner.operands[at]))
            self.operands(owner.operands[at])

    def statements(self, body: list[Statement]) -> None:
        for statement in body:
            self.operands(statement)
            self.attempt(vars(statement), "template", re.sub(r" with \(.*\)|reversed", "", statement.template))
            self.statements(statement.body or [])

    def round(self) -> None:
        program = self.program
        if program.source() != program.source(futures=False):
            self.attempt(vars(program), "futures", False)
        self.block(program)
        self.statements(program.body)
        for size in program.parameters()[1]:
            while program.sizes[size] > 16 and self.attempt(program.sizes, size, (program.sizes[size] + 16) // 32 * 16):
                pass


def within(x: Expr) -> Iterator[Expr]:
    for operand in x.operands:
        yield from within(operand)
        yield operand


def simpler_than(x: Expr) -> Iterator[Expr]:
    if not x.template.startswith(("full(", f"{x.type}(1)")):
        yield Expr(filled(1, x.type, x.axes), x.type, x.axes, 1)
    for part in within(x):
        if part.axes == x.axes and part.bound <= x.bound and part.type == x.type:
            yield part


def shrink(program: Program, still_fails: Callable[[], bool]) -> None:
    before = None
    while before != (now := (program.source(), dict(program.sizes))):
        before = now
        Shrinker(program, still_fails).round()
