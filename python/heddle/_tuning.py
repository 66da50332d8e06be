"""Chooses among the values of tuned constants: by estimate, and then by the time of the best few on a GPU."""

import contextlib
import itertools
import json
import math
import numbers
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from . import _command
from ._files import cached, entry_path
from ._library import ON_GPU, ON_REFERENCE, Code, CompileError
from ._outputs import packing

if TYPE_CHECKING:
    from ._variants import Timer, Variants

TIMED = 3


class Problem:
    """A call to tune for. Its choice serves all calls whose sizes round up to the same powers of two."""

    def __init__(
        self, variants: "Variants", constants: dict[str, str], values: Sequence[Any], place: int, target: str
    ) -> None:
        self.variants, self.constants, self.place, self.target = variants, constants, place, target
        self.choices = [dict(zip(variants.tune, each)) for each in itertools.product(*variants.tune.values())]
        self.values: dict[str, Any] = {}  # as `heddle estimate` takes them
        widths = []
        for parameter, value in zip(self.compiled_parameters(), values):
            if parameter["shape"] is None and isinstance(value, numbers.Real):
                self.values[parameter["name"]] = value
            for axis, (size, width) in enumerate(zip(parameter["shape"] or (), getattr(value, "shape", ()))):
                if isinstance(size, str):
                    self.values.setdefault(size, width * packing(parameter, axis))
                    widths.append((width - 1).bit_length())
        self.key = ("tuned", place, target, *constants.items(), *widths)

    def compiled_parameters(self) -> Any:
        """Of the first choice that the front end takes."""
        for choice in self.choices:
            try:
                return self.variants.compiled(self.constants | choice, ON_REFERENCE, self.target).parameters
            except CompileError as error:
                failure = error
        raise failure

    def estimate(self, choice: dict[str, str]) -> float:
        source = self.variants.source_with(self.constants | choice)
        with contextlib.suppress(CompileError, ValueError):
            return float(_command.estimate(source, self.variants.name, self.target, self.values)["seconds"])
        return math.inf

    def candidates(self) -> Iterator[tuple[dict[str, str], Code]]:
        """The choices that compile, the fastest by estimate first."""
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            seconds = list(pool.map(self.estimate, self.choices))
        failures = []
        for _, choice in sorted(zip(seconds, self.choices), key=lambda pair: pair[0]):
            try:
                yield choice, self.variants.compiled(self.constants | choice, self.place, self.target)
            except CompileError as error:
                failures.append(error)
        if len(failures) == len(self.choices):
            raise failures[0]


def choose(problem: Problem, timer: "Timer | None") -> dict[str, str]:
    timer = timer if problem.place == ON_GPU else None

    def make() -> tuple[dict[str, str], bytes | None]:
        best = list(itertools.islice(problem.candidates(), TIMED if timer else 1))
        times = [timer(code) if timer else 0 for _, code in best]
        choice = best[min(range(len(best)), key=lambda i: math.inf if times[i] is None else times[i] or 0)][0]
        return choice, json.dumps(choice).encode() if any(time is not None for time in times) else None

    def restore(data: bytes) -> dict[str, str]:
        return problem.choices[problem.choices.index(json.loads(data))]

    variants = problem.variants
    key = variants.source_with(problem.constants).with_options(f"-t{problem.target}").describe()["key"]
    return cached(
        entry_path(variants.name, "tuned", key, variants.name, variants.tune, problem.key, bool(timer)), restore, make
    )
