"""Plants faults of synchronization in the peers' code and in Heddle's. Each must be reported, or shown harmless."""

import argparse
import re
import sys
from collections import Counter
from collections.abc import Iterator

from .harmless import Survivor, why_harmless
from .listing import Listing, Mutant
from .llvm_ir import IrModule, ir_mutants_of
from .mutants import mutants_of
from .ptx import Module
from .subjects import Subject, subjects

CAUGHT, MISSED, UNEXPLAINED = "caught", "missed", "UNEXPLAINED"
# A fault that the emulator is known not to see, since it runs the IR: with no fence between them, LLVM hoists this
# read above the barrier.
KNOWN_MISS = r"peers/gfx950/gemm_masked\S+ move: fence\.acquire on line \d+ past access\.lds\.read"
# A wrong answer with no report is not among these: it means that a check missed the cause.
REPORT = r"heddle-emu: (race|deadlock|uninitialized|out of bounds|misaligned|illegal instruction) in"


def mutants_in(subject: Subject, executed: set[int]) -> tuple[Listing, list[Mutant]]:
    if subject.target.startswith("gfx"):
        return (ir := IrModule(subject.module)), list(ir_mutants_of(ir, executed))
    return (ptx := Module(subject.module)), list(mutants_of(ptx, executed))


def described(module: Listing, mutant: Mutant) -> str:
    statements = (module.statements[index] for index in (mutant.index, mutant.passed) if index is not None)
    return f"{mutant.kind}: " + " past ".join(f"{s.opcode} on line {s.line}" for s in statements)


def verdicts(subject: Subject) -> Iterator[tuple[Mutant, str, str]]:
    """Each mutant, what became of it, and words for it."""
    sound = subject.run(subject.module, stats=True)
    assert not sound.failure, f"{subject.name} fails as it is: {sound.failure}"
    module, mutants = mutants_in(subject, {line for line, _ in sound.executed})
    for mutant in mutants:
        failure = subject.run(module.edited(mutant.replacements)).failure
        if failure:
            verdict = CAUGHT if re.match(REPORT, failure) else UNEXPLAINED
        else:
            otherwise = MISSED if re.match(KNOWN_MISS, f"{subject.name} {described(module, mutant)}") else UNEXPLAINED
            verdict = why_harmless(Survivor(subject, sound, module, mutant)) or otherwise
        yield mutant, verdict, f"{described(module, mutant)}{': ' + failure.splitlines()[0] if failure else ''}"


def summary(counts: Counter[str]) -> str:
    harmless = counts.total() - counts[CAUGHT] - counts[MISSED] - counts[UNEXPLAINED]
    rest = f"{counts[MISSED]} known misses, {counts[UNEXPLAINED]} unexplained"
    return f"{counts.total()} mutants, {counts[CAUGHT]} caught, {harmless} harmless, {rest}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="mutate", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the subjects whose names match")
    parser.add_argument("-v", "--verbose", action="store_true", help="print each harmless mutant with its reason")
    arguments = parser.parse_args()
    total, by_kind = Counter[str](), dict[str, Counter[str]]()
    for subject in subjects(arguments.pattern):
        counts = Counter[str]()
        for mutant, verdict, words in verdicts(subject):
            counts[verdict] += 1
            by_kind.setdefault(mutant.kind, Counter())[verdict] += 1
            if verdict in (MISSED, UNEXPLAINED) or arguments.verbose and verdict != CAUGHT:
                print(f"  {verdict}; {words}", flush=True)
        print(f"{subject.name}: {summary(counts)}", flush=True)
        total += counts
    if not total:
        parser.error(f"no subject matches '{arguments.pattern}'")
    print(*(f"{kind}: {summary(counts)}" for kind, counts in sorted(by_kind.items())), sep="\n")
    print(
        *(f"{count} harmless: {why}" for why, count in total.most_common() if why not in (CAUGHT, MISSED, UNEXPLAINED)),
        sep="\n",
    )
    print(summary(total))
    return int(total[UNEXPLAINED] > 0)


if __name__ == "__main__":
    sys.exit(main())
