"""Plants one fault of synchronization at a time in a module of PTX."""

import re
from collections.abc import Iterator

from .listing import Mutant, Statement
from .ptx import Module, registers

POLL = r"mbarrier\.(try|test)_wait"
WAIT = rf"{POLL}|cp\.async(\.bulk)?\.wait|wgmma\.wait|tcgen05\.wait|barrier\.cluster\.wait|griddepcontrol\.wait"
RELEASE = (
    r"mbarrier\.(arrive|expect_tx)|cp\.async(\.bulk)?\.commit|cp\.async\.mbarrier|wgmma\.commit|tcgen05\.commit"
    r"|bar(rier)?(\.cta|\.cluster)?\.arrive"
)
FENCE = r"fence|membar|wgmma\.fence|tcgen05\.fence"
BARRIER = r"bar(rier)?(\.cta|\.warp)?\.sync"
ACCESS = (
    r"(ld|st|atom|red)(\.\w+)*\.(shared|global)|(ld|st)matrix|cp\.async\.c[ag]|cp\.(reduce\.)?async\.bulk\.(tensor|shared|global)"
    r"|wgmma\.mma_async|tcgen05\.(mma|cp|ld|st|alloc|dealloc)\b|mbarrier\.(init|inval)"
)
KINDS = {"wait": WAIT, "release": RELEASE, "fence": FENCE, "barrier": BARRIER}
EVENT = "|".join([*KINDS.values(), ACCESS])
WRITES_NO_REGISTER = (
    r"st|cp\.|griddepcontrol|bar|fence|membar|red|tcgen05\.(?!ld)|mbarrier\.(init|inval|expect_tx)|wgmma\.(?!mma)"
)
POLL_LOOP_STATEMENTS = 8  # How far before a poll its loop may start.


def without(statement: Statement) -> str:
    """What stands in for a statement that is gone. A poll then succeeds at once."""
    return f"{statement.guard}setp.eq.u32 {statement.operands[0]}, 0, 0;" if statement.matches(POLL) else ""


def elsewhere(statement: Statement) -> str:
    """The statement in a form that can stand anywhere. A poll brings its loop."""
    if not statement.matches(POLL):
        return statement.text()
    poll = statement.text("moved_done", *statement.operands[1:])
    return f"{{ .reg .pred moved_done; moved_poll: {poll} @!moved_done bra moved_poll; }}"


def written(statement: Statement) -> set[str]:
    if statement.matches(rf"{WRITES_NO_REGISTER}|bra|:"):
        return set()
    return registers(*statement.operands[:1]) - {"_"}


def place_after_next_event(module: Module, index: int) -> tuple[int, int] | None:
    """The next event, and the first statement from there on that runs exactly when this one does.

    None if control may enter or leave in between, or if the move would change a register's value.
    """
    moved = module.statements[index]
    polls = moved.matches(POLL)
    reads = registers(moved.guard, *moved.operands[polls:])
    results = set() if polls else written(moved)
    if polls and moved.guard:
        return None
    # For each label in between, the branches to it and its own place that have yet to be walked.
    unwalked: dict[int, int] = {}
    event = None
    for at in range(index + 1, len(module.statements)):
        here = module.statements[at]
        if here.matches(r"ret|exit|brx|trap|call") or written(here) & reads or registers(*here.operands) & results:
            return None
        label = at if here.opcode == ":" else module.targets.get(at)
        if label is not None and label < index:
            if (
                not polls or event is not None or index - label > POLL_LOOP_STATEMENTS
            ):  # Only a poll's own loop may go back.
                return None
        elif label is not None:
            unwalked[label] = unwalked.get(label, module.branches_to[label] + 1) - 1
        if event is None and here.matches(EVENT):
            event = at
        if event is not None and len(here.scope) == 1 and here.opcode != "{" and not any(unwalked.values()):
            return event, at
    return None


def moves(module: Module, index: int, kind: str | None) -> Iterator[Mutant]:
    """A wait, fence or barrier goes after the next event. So does an access that a release or a barrier follows."""
    moved = module.statements[index]
    if kind == "release" or not (place := place_after_next_event(module, index)):
        return
    event, at = place
    passed, last = module.statements[event], module.statements[at]
    if passed.opcode == moved.opcode or not (kind or passed.matches(f"{RELEASE}|{BARRIER}|{FENCE}")):
        return
    if len(moved.scope) > 1 and any(not name.startswith("%") for name in registers(moved.guard, *moved.operands[1:])):
        return  # It names a register that only its own scope declares.
    replacements = {index: without(moved), at: f"{module.source(at)} {elsewhere(moved)}"}
    if not module.text.count("\n", last.start, last.end):
        yield Mutant("move", index, replacements, event)


def with_operand(statement: Statement, position: int, operation: str, amount: int) -> str:
    """The statement, with `operation` applied to one operand."""
    operands = list(statement.operands)
    old, operands[position] = operands[position], "changed"
    return f"{{ .reg .b32 changed; {operation} changed, {old}, {amount}; {statement.text(*operands)} }}"


def changes(statement: Statement) -> Iterator[tuple[str, str]]:
    if statement.matches(rf"{POLL}.*parity"):
        yield "phase", with_operand(statement, 2, "xor.b32", 1)
    for sign in [1, -1]:
        if statement.matches(r"mbarrier\.(arrive\.)?expect_tx"):
            yield "bytes", with_operand(statement, -1, "add.s32", 16 * sign)
        elif statement.matches(r"mbarrier\.init"):
            yield "arrivals", with_operand(statement, 1, "add.s32", sign)
        elif statement.matches(r"bar(rier)?(\.cta)?\.(sync|arrive)") and len(statement.operands) == 2:
            yield "arrivals", with_operand(statement, 1, "add.s32", 32 * sign)
    if statement.matches(r"(ld|st|atom|red)\..*(acquire|release|acq_rel)"):
        yield "ordering", re.sub("acquire|release|acq_rel", "relaxed", statement.text(), count=1)
    if statement.matches(r".*wait_group"):
        yield "pending", statement.text(str(int(statement.operands[0], 0) + 1))


def mutants_of(module: Module, executed: set[int]) -> Iterator[Mutant]:
    """`executed` holds the lines of synchronization that ran. A mutant of any other would show nothing."""
    for index, statement in enumerate(module.statements):
        kind = next((kind for kind, pattern in KINDS.items() if statement.matches(pattern)), None)
        ran = statement.line in executed
        if kind and ran:
            yield Mutant(f"drop {kind}", index, {index: without(statement)})
        if ran:
            yield from (Mutant(what, index, {index: text}) for what, text in changes(statement))
        if kind and ran or not kind and statement.matches(ACCESS):
            moved = moves(module, index, kind)
            yield from (mutant for mutant in moved if kind or module.statements[mutant.passed or 0].line in executed)
