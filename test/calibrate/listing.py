"""A module as a list of statements, whether it is PTX or LLVM IR: enough to edit it and to follow its paths."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Statement:
    """An instruction, a label (opcode ":", with its name as the operand) or a brace."""

    start: int
    end: int
    line: int
    scope: tuple[int, ...]  # where each enclosing brace opens
    guard: str
    opcode: str
    operands: tuple[str, ...]

    def matches(self, pattern: str) -> bool:
        return re.match(pattern, self.opcode) is not None

    def text(self, *operands: str) -> str:
        """The instruction on one line of PTX, with other operands if given."""
        return f"{self.guard}{self.opcode} {', '.join(operands or self.operands)};"


@dataclass(frozen=True)
class Mutant:
    kind: str
    index: int  # of the statement at fault
    replacements: dict[int, str]
    passed: int | None = None  # the statement that a moved one now follows


Test = Callable[[Statement], bool]


class Listing:
    text: str
    statements: list[Statement]
    jumps: dict[int, list[int]]  # the labels that each branch names

    def source(self, index: int) -> str:
        return self.text[self.statements[index].start : self.statements[index].end]

    def edited(self, replacements: dict[int, str]) -> str:
        """The text, with the statements at these indices replaced."""
        pieces, copied = [], 0
        for index, replacement in sorted(replacements.items()):
            old = self.statements[index]
            breaks = "\n" * self.text.count("\n", old.start, old.end)
            pieces += [self.text[copied : old.start], replacement, breaks]
            copied = old.end
        return "".join([*pieces, self.text[copied:]])

    def edges(self) -> Iterator[tuple[int, int]]:
        for index, statement in enumerate(self.statements):
            yield from ((index, label) for label in self.jumps.get(index, []))
            ends = statement.matches(r"(bra?|switch|ret|exit|unreachable)\b") and not statement.guard
            if not ends and index + 1 < len(self.statements):
                yield index, index + 1

    def reaches(self, start: int, goal: Test, stop: Test, backwards: bool = False) -> bool:
        """Whether some path from `start` comes to a `goal` without passing a `stop` that has no guard."""
        following: dict[int, list[int]] = {}
        for edge in self.edges():
            following.setdefault(edge[backwards], []).append(edge[not backwards])
        pending, seen = list(following.get(start, [])), set()
        while pending:
            if (index := pending.pop()) in seen:
                continue
            seen.add(index)
            statement = self.statements[index]
            if index != start and stop(statement) and not statement.guard:
                continue
            if goal(statement):
                return True
            pending += following.get(index, [])
        return False
