"""A quick run of random programs, and checks of the generator itself."""

import re

import numpy as np
import pytest

from generator.kernels import generate
from generator.shrink import shrink
from generator.trial import Trial, difference
from harness import run
from targets import MAIN_TARGET, all_targets

TARGETS = [MAIN_TARGET] * 3 + all_targets()


@pytest.mark.parametrize("seed", range(36))
def test_emulator_agrees_with_reference(seed):
    program = generate(seed)
    fault = Trial.drawn(seed, TARGETS[seed % len(TARGETS)]).fault(program)
    assert not fault, f"{program.source()}{fault}"


def has_product_in_loop(body, in_loop=False):
    return any(
        (in_loop and "@" in next(statement.lines()))
        or has_product_in_loop(statement.body or [], in_loop or bool(re.search(r"\b(for|while) ", statement.template)))
        for statement in body
    )


def test_programs_cover_the_language():
    programs = [generate(seed) for seed in range(900)]
    assert sum(has_product_in_loop(program.body) for program in programs) > len(programs) / 2
    sources = [program.source() for program in programs]
    words = "while break continue else async await dynamic scratch strided atomic_add cumsum scan argmax reshape"
    words += " .at[ rearrange einsum argsort topk flip take_along_axis"
    words += " f4e2m1 f8e8m0 i4 u4 scaled( bitcast"
    for word in [*words.split(), "concatenate", "run =", "stages =", "warps =", "tf32", "f8e4m3", "i8", "f64"]:
        assert sum(word in source for source in sources) >= 3, word
    assert sum(bool(re.search(r"tiles\(\w+\)", source)) for source in sources) >= 10, "free widths"
    assert sum(bool(re.search(r"\[(\w+, ){7}\w+\]", source)) for source in sources) >= 3, "rank 8"


def test_a_seed_fixes_its_program():
    assert generate(5).source() == generate(5).source() != generate(6).source()


def test_one_wrong_element_is_a_difference():
    want = np.zeros((4, 4))
    got = want.copy()
    got[2, 1] = np.nan
    assert "(2, 1)" in difference({"O": got}, {"O": want})


def test_shrinking_keeps_a_program_valid_and_failing():
    program = next(p for p in map(generate, range(100)) if "cumsum" in p.source() and "@" in p.source())

    def still_fails():
        try:
            return "cumsum" in program.source() and run(program.source(), "--on=ref", **program.arguments()) is not None
        except AssertionError:
            return False

    before = len(program.source())
    shrink(program, still_fails)
    assert still_fails() and len(program.source()) < before / 2
