"""Checks and times the contestants of one problem, in one process and on the same buffers.

It prints a line of JSON before each step on the GPU, so that its caller can tell who faulted or hung, and then a line
with each contestant's result.
"""

import argparse
import contextlib
import fcntl
import importlib.util
import inspect
import json
import signal
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from calibrate.driver import DriverError, open_driver
from calibrate.problems import ELEMENTS
from harness import EMULATOR
from peers.build import built

from ..speed.workload import Candidate, Tensor
from .buffers import Buffer, difference, random_contents
from .contestants import Contestant, contestants_of, triton_version
from .problems import Problem, problems
from .stopwatch import Stopwatch

ROUNDS, REHEARSED_ROUNDS = 5, 2


@dataclass
class Runner:
    launch: Callable[[], object]
    version: str
    answer: Callable[[], bytes] | None = None  # of a library that makes its own output
    failure: str | None = None
    rounds: list[float] = field(default_factory=list)
    clocks: list[list[int]] = field(default_factory=list)

    def result(self) -> dict[str, Any]:
        clocks = [statistics.median(readings) for readings in zip(*self.clocks)] or [None, None]
        facts = {"version": self.version, "clock_mhz": clocks[0], "memory_mhz": clocks[1], "rounds": self.rounds}
        return facts | ({"failure": self.failure} if self.failure else {"seconds": statistics.median(self.rounds)})


def say(**facts: object) -> None:
    print(json.dumps(facts), flush=True)


def wrapped_kernel(folder: Path) -> Any:
    spec: Any = importlib.util.spec_from_file_location("kernel", folder / "kernel.py")
    wrapper = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(wrapper)
    return wrapper.kernel


class Contest:
    def __init__(self, problem: Problem, options: argparse.Namespace) -> None:
        self.problem, self.options = problem, options
        # Contests share the GPU while they prepare, and have it alone while they are timed.
        self.lock = (options.folder.parent / "lock").open("w")
        fcntl.flock(self.lock, fcntl.LOCK_SH)
        self.driver = open_driver(options.target, EMULATOR if options.rehearse else Path())
        self.stopwatch = Stopwatch(self.driver, wrapped_kernel(options.folder.parent / "flush"), options.rehearse)
        self.rng = np.random.default_rng(0)
        plan = json.loads(next(options.folder.glob("*/kernel.json")).read_text())
        access = {each["name"]: each.get("access") for each in plan["plans"][0]["parameters"]}
        self.version = plan["compiler"].split()[-1]
        self.buffers = {
            name: self.upload(each, access[name] == "out") for name, each in problem.workload.tensors.items()
        }
        self.outputs = {name: buffer for name, buffer in self.buffers.items() if access[name] != "in"}
        self.arguments: dict[str, Any] = {**problem.workload.sizes, **self.buffers}
        self.first: tuple[Contestant, dict[str, Any]] | None = None  # and samples of its outputs

    def upload(self, tensor: Tensor, is_blank: bool) -> Buffer:
        dtype = ELEMENTS[tensor.element]
        contents = tensor.values() if tensor.values else random_contents(self.rng, dtype, tensor.shape) * (not is_blank)
        return Buffer.make(self.driver, dtype, tensor.shape, contents)

    def triton(self, candidate: Candidate) -> Runner:
        target, known = self.options.target, self.problem.workload.tensors | candidate.extra
        buffers = self.buffers | {name: self.upload(tensor, True) for name, tensor in candidate.extra.items()}
        addresses = {name: buffer.address for name, buffer in buffers.items()}
        # The emulator reads text.
        suffix = (("cubin", "ptx"), ("hsaco", "ll"))[target.startswith("gfx")][self.options.rehearse]
        launches = [
            self.driver.load(
                (built(step.spec(target, known)) / f"kernel.{suffix}").read_bytes(),
                step.launch(self.driver, target, known, addresses),
            )
            for step in candidate.steps
        ]
        return Runner(lambda: [launch() for launch in launches], triton_version())

    def heddle(self, folder: Path) -> Runner:
        kernel = wrapped_kernel(folder)
        taken = inspect.signature(kernel).parameters
        arguments = {name: value for name, value in self.arguments.items() if name in taken}
        return Runner(partial(kernel, **arguments), self.version)

    def prepare(self, index: int, contestant: Contestant) -> Runner:
        if contestant.maker == "Heddle":
            return self.heddle(self.options.folder / str(index))
        if contestant.candidate:
            return self.triton(contestant.candidate)
        if contestant.maker == "PyTorch":
            pytorch = importlib.import_module(f"{__package__}.pytorch")
            launch, answer = pytorch.prepare(
                contestant.kernel, contestant.constants, self.arguments, self.options.rehearse
            )
            return Runner(launch, pytorch.torch.__version__, answer)
        origin, to = self.buffers.values()
        return Runner(partial(self.driver.copy, to.address, origin.address, to.size), "")

    @contextlib.contextmanager
    def turn(self, index: int) -> Iterator[None]:
        """Nothing can stop a launch that hangs, so the alarm ends the process."""
        say(index=index)
        signal.alarm(self.options.time_limit)
        try:
            yield
        finally:
            signal.alarm(0)

    def check(self, index: int, contestant: Contestant, runner: Runner) -> None:
        for buffer in self.outputs.values():
            buffer.reset()
        with self.turn(index):
            if runner.answer:
                [output] = self.outputs.values()
                self.driver.write(output.address, runner.answer())
            else:
                runner.launch()
            self.driver.synchronize()
        samples = {name: buffer.sample() for name, buffer in self.outputs.items()}
        first, wanted = self.first = self.first or (contestant, samples)
        for name, buffer in self.outputs.items():
            if why := difference(samples[name], wanted[name], buffer.dtype):
                runner.failure = f"wrong answer, beside that of {first}: {name}: {why}"

    def hold(self, contestants: dict[int, Contestant]) -> None:
        runners = []
        for index, contestant in contestants.items():
            say(index=index)
            try:
                runner = self.prepare(index, contestant)
            except Exception as error:
                self.driver.synchronize()  # After a fault on the GPU this fails too, and so ends the process.
                say(index=index, refusal=f"{type(error).__name__}: {error}")
                continue
            try:
                self.check(index, contestant, runner)
            except (DriverError, ValueError) as error:  # The launch was refused, or it faulted.
                self.driver.synchronize()
                say(index=index, refusal=str(error))
                continue
            runners.append((index, runner))

        fcntl.flock(self.lock, fcntl.LOCK_EX)
        rounds = REHEARSED_ROUNDS if self.options.rehearse else ROUNDS
        for first in (len(runners) * number // rounds for number in range(rounds)):
            for index, runner in runners[first:] + runners[:first]:
                with self.turn(index):
                    seconds, clocks = self.stopwatch.one_round(runner.launch)
                runner.rounds.append(seconds)
                runner.clocks += [clocks] if clocks else []
        for index, runner in runners:
            say(index=index, **self.stopwatch.describe(), **runner.result())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problem")
    parser.add_argument("target")
    parser.add_argument("folder", type=Path, help="holds a folder for each contestant, named by its index")
    parser.add_argument("time_limit", type=int)
    parser.add_argument("indices", type=int, nargs="+")
    parser.add_argument("--compile", action="store_true", help="only compile these, which are Triton's")
    parser.add_argument("--rehearse", action="store_true")
    options = parser.parse_intermixed_args()
    problem = problems(options.rehearse)[options.problem]
    everyone = contestants_of(problem, options.target)
    chosen = {index: everyone[index] for index in options.indices}
    if options.compile:
        for candidate in filter(None, (contestant.candidate for contestant in chosen.values())):
            for step in candidate.steps:
                built(step.spec(options.target, problem.workload.tensors | candidate.extra))
    else:
        if any(contestant.maker == "PyTorch" for contestant in chosen.values()):
            importlib.import_module(f"{__package__}.pytorch")  # It takes seconds, in which others may be timed.
        Contest(problem, options).hold(chosen)


if __name__ == "__main__":
    main()
