"""Faults of synchronization, planted one at a time in the text of a scheduled kernel."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

# Ops that only synchronize and have no results, so the IR stays valid wherever in its region one stands.
MOVABLE = re.compile(
    r"(mbarrier_wait|arrive|expect|advance|copy_group|copy_wait|proxy_fence|sync|take_turn|pass_turn"
    r"|stagger|swap|finish|grid_arrive|grid_wait|tile_signal|tile_wait|head_start)\b"
)
# What it matters to pass.
LANDMARK = re.compile(r"(%\S+(, %\S+)* = )?(copy|put|get|issue|multiply|scale|finish|load|store|atomic|if|for|grid)\b")
ATTRIBUTE = re.compile(r'\w+(?: = (?:"[^"]*"|\[.*?\]|[^,]+))?')
FINISH = re.compile(r"(%\w+(?:, %\w+)*) = finish (%\w+(?:, %\w+)*)")
COUNTS = {"arrivals": (r"mbarriers", (-1, 1)), "bytes": (r"arrive|expect", (-16, 16))}
COUNTS |= {"warps": (r"tile_wait", (-1, 1))}


@dataclass(frozen=True)
class Mutant:
    kind: str
    line: int
    original: str
    text: str

    def __str__(self) -> str:
        return f"{self.kind} on line {self.line}: {self.original}"


def depth(line: str) -> int:
    return len(line) - len(line.lstrip())


def statements_around(lines: list[str], at: int) -> list[range]:
    """The lines of each op in the region of line `at`, but for its yield."""
    level, first = depth(lines[at]), at
    while depth(lines[first - 1]) >= level:
        first -= 1
    found: list[range] = []
    for i in range(first, len(lines)):
        if depth(lines[i]) < level or lines[i].startswith(" " * level + "yield"):
            break
        if depth(lines[i]) == level and not lines[i].lstrip().startswith("}"):
            found.append(range(i, i + 1))
        else:
            found[-1] = range(found[-1].start, i + 1)
    return found


def moved(lines: list[str], at: int, later: bool) -> list[str] | None:
    """With the op on the other side of the nearest one that synchronizes or touches memory."""
    others = [s for s in statements_around(lines, at) if (s.start > at if later else s.start < at)]
    for other in others if later else reversed(others):
        text = lines[other.start].lstrip()
        if any(text.startswith(f"{name} =") for name in re.findall(r"%\w+", lines[at])):
            return None
        if MOVABLE.match(text) or LANDMARK.match(text):
            rest = lines[:at] + lines[at + 1 :]
            place = other.stop - 1 if later else other.start
            return [*rest[:place], lines[at], *rest[place:]]
    return None


def with_attribute(line: str, name: str, value: int | bool) -> str:
    """Zero and false are spelled by leaving the attribute out."""
    parts = re.fullmatch(r"(.*?)(?: \{(.*)\})?( : .*|)", line)
    assert parts
    head, attributes, tail = parts.groups()
    kept = [a for a in ATTRIBUTE.findall(attributes or "") if a.split()[0] != name]
    kept += [] if not value else [name] if value is True else [f"{name} = {value}"]
    return head + (f" {{{', '.join(kept)}}}" if kept else "") + tail


def count_in(line: str, name: str) -> int:
    found = re.search(rf"\b{name} = (\d+)", line)
    return int(found[1]) if found else 0


def narrowed(lines: list[str], at: int, bound: int) -> list[str]:
    """With the low (0) or the high (1) bound of a `tile_wait` moved inwards, by a trip of its first key."""
    head, attributes = lines[at].split(" {", 1)
    operands = head.split(", ")
    strides = [int(word) for word in re.findall(r"box = \[(.*?)\]", attributes)[0].split(", ")]
    key = next(i for i, stride in enumerate(strides) if stride)
    old, operands[2 + 3 * key + bound] = operands[2 + 3 * key + bound], "%bound"
    made = [f"%inwards = const {strides[key] * (1 - 2 * bound)} : i64", f"%old = cast {old} : i64"]
    made.append("%bound = add %old, %inwards : i64")
    indent = " " * depth(lines[at])
    return [*lines[:at], *(indent + line for line in made), f"{', '.join(operands)} {{{attributes}", *lines[at + 1 :]]


def edits(lines: list[str], at: int) -> Iterator[tuple[str, list[str] | None]]:
    line, text = lines[at], lines[at].lstrip()
    opcode = re.sub(r"^%.*? = ", "", text).split()[0]

    def changed(name: str, value: int | bool) -> list[str]:
        return [*lines[:at], with_attribute(line, name, value), *lines[at + 1 :]]

    if MOVABLE.match(text):
        yield "drop", lines[:at] + lines[at + 1 :]
        yield "move", moved(lines, at, later=False)
        yield "move", moved(lines, at, later=True)
    if finish := FINISH.match(text):
        names = dict(zip(finish[1].split(", "), finish[2].split(", ")))
        yield "drop", lines[:at] + [re.sub(r"%\w+", lambda m: names.get(m[0], m[0]), x) for x in lines[at + 1 :]]
    if opcode == "mbarrier_wait":
        yield "phase", changed("inverted", "inverted" not in line)
    if opcode == "arrive" and "products" in line:
        yield "early", changed("products", False)
    if opcode in ("tile_signal", "tile_wait") and "global" in line:
        yield "drop", changed("global", False)
    if opcode == "tile_wait":
        yield from (("count", narrowed(lines, at, bound)) for bound in range(2))
    if opcode == "head_start":
        yield "count", changed("bytes", 4 * count_in(line, "bytes"))
        yield "drop", [*lines[:at], re.sub(r"%\w+, %\w+, %\w+,? ?", "", line, count=1), *lines[at + 1 :]]
        yield "drop", changed("cluster", 0) if "cluster" in line else None
    if opcode in ("finish", "copy_wait", "grid_wait"):
        yield "count", changed("pending", count_in(line, "pending") + 1)
    for name, (opcodes, steps) in COUNTS.items():
        for step in steps if re.fullmatch(opcodes, opcode) and count_in(line, name) else ():
            if count_in(line, name) + step:
                yield "count", changed(name, count_in(line, name) + step)


def mutants_of(ir: str) -> list[Mutant]:
    lines = ir.splitlines()
    found: dict[str, Mutant] = {}
    for at, line in enumerate(lines):
        for kind, edited in edits(lines, at) if depth(line) else ():
            if edited and edited != lines:
                text = "\n".join(edited) + "\n"
                found.setdefault(text, Mutant(kind, at + 1, line.strip(), text))
    return list(found.values())
