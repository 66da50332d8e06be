"""`run random`: compares random programs on the GPU with the reference, until time runs out."""

import itertools
import tempfile
from dataclasses import replace
from pathlib import Path

from generator.kernels import generate
from generator.trial import Fault, Trial

from .evidence import Archive
from .visit import MOST_AT_ONCE, Visit, in_parallel


def random_programs(visit: Visit, first_seed: int) -> int:
    """Returns how many failed."""
    seeds, archive = itertools.count(first_seed), Archive(visit.results)

    def attempt(seed: int) -> bool:
        trial, program = replace(Trial.drawn(seed, visit.target), time_limit=visit.time_limit), generate(seed)
        outcome = trial.outcome(program)
        if isinstance(outcome, Fault):
            visit.say(f"FAILED seed {seed} --schedule={trial.schedule}: {str(outcome)[:300]}")
            folder = Path(tempfile.mkdtemp(dir=visit.work))
            trial.save(program, folder)
            (folder / "failure.txt").write_text(f"{outcome}\n")
            archive.add(f"random.{seed}", list(folder.iterdir()))
        return not isinstance(outcome, Fault)

    def work(_: int) -> list[bool]:
        return [attempt(next(seeds)) for _ in iter(visit.is_late, True)]

    verdicts = [verdict for some in in_parallel(work, range(MOST_AT_ONCE)) for verdict in some]
    visit.say(f"{sum(verdicts)} of {len(verdicts)} programs agree, from seed {first_seed}")
    return verdicts.count(False)
