"""`run time`: compiles each problem's contestants, holds the contest in another process, and keeps the timings."""

import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from harness import ROOT

from .contestants import FLUSH, Contestant, build, compile_words, contestants_of, is_installed, label_of
from .evidence import Archive, gist, keep_code
from .problems import Problem, problems
from .visit import Visit, in_parallel
from .watch import OUT_OF_TIME

CONTESTS_AT_ONCE = 8  # They compile and check side by side, and are timed one at a time.
Result = dict[str, Any]  # with "seconds", or a "failure" on the GPU, or a "refusal" to compile or to launch


def hold_contest(visit: Visit, worker: list[object], indices: list[int]) -> dict[int, Result]:
    """One who ends the process has failed, and the others start again."""
    outcome = visit.run([*worker, *indices])
    lines = [json.loads(line) for line in outcome.output.splitlines() if line.startswith('{"index"')]
    if not outcome.failure:
        return {line.pop("index"): line for line in lines if len(line) > 1}
    if outcome.failure == OUT_OF_TIME or not lines:
        return {index: {"failure": outcome.failure} for index in indices}
    others = [index for index in indices if index != lines[-1]["index"]]
    return {lines[-1]["index"]: {"failure": outcome.failure}} | (hold_contest(visit, worker, others) if others else {})


def results_of(visit: Visit, problem: Problem, contestants: list[Contestant], folder: Path) -> list[Result]:
    worker = [
        sys.executable,
        "-m",
        f"{__package__}.contest",
        problem.workload.name,
        visit.target,
        folder,
        visit.time_limit,
    ]
    worker += ["--rehearse"] * visit.rehearsal
    refusals = in_parallel(lambda i: build(visit, contestants[i], folder / str(i), worker), range(len(contestants)))
    compiled = [index for index, refusal in enumerate(refusals) if not refusal]
    # The plan of any of Heddle's says which tensors are written.
    can_start = any(contestants[index].maker == "Heddle" for index in compiled)
    results = hold_contest(visit, worker, compiled) if can_start else {}
    return [
        results.get(index, {"refusal": refusal or "none of Heddle's compiled"})
        for index, refusal in enumerate(refusals)
    ]


def fault_of(contestant: Contestant, result: Result) -> str | None:
    """A change of width or of stages may be refused, but not with a crash."""
    refusal = result.get("refusal", "")
    return result.get("failure") or (refusal if contestant.is_plain or "internal error" in refusal else None)


def figures(problem: Problem, result: Result, plain: Result) -> str:
    seconds, rounds = result["seconds"], result["rounds"]
    rate = f"{problem.flops / seconds / 1e12:7.1f} TFLOP/s" if problem.flops else " " * 15
    text = f"{1e6 * seconds:10.1f} us {(max(rounds) - min(rounds)) / seconds:6.1%} spread {rate}"
    text += f"{problem.bytes / seconds / 1e9:6.0f} GB/s"
    return text + (f"{seconds / plain['seconds']:6.2f} x Heddle's time" if "seconds" in plain else "")


def report(visit: Visit, problem: Problem, entries: list[tuple[Contestant, Result]]) -> None:
    """Shows the plain source, each maker's best, and all that failed."""
    plain = next(result for contestant, result in entries if contestant.is_plain)
    lines = [f"\n{problem.workload.name}: {label_of(problem.workload.sizes)}"]
    for maker in dict.fromkeys(contestant.maker for contestant, _ in entries):
        own = [(contestant, result) for contestant, result in entries if contestant.maker == maker]
        right = [(contestant, result) for contestant, result in own if "rounds" in result and "failure" not in result]
        if visit.rehearsal:
            lines.append(f"  {maker}: {len(right)} of {len(own)} ran and agree; a rehearsal keeps no time")
        elif right:
            best = min(result["seconds"] for _, result in right)
            shown = [(each, result) for each, result in right if each.is_plain or result["seconds"] == best]
            lines += [f"  {figures(problem, result, plain)}  {each}" for each, result in shown]
        else:
            lines.append(f"  none of {maker}'s ran: {gist(own[0][1].get('refusal') or own[0][1]['failure'])}")
        lines += [f"  FAILED {each}: {gist(why)}" for each, result in own if (why := fault_of(each, result))]
    visit.say("\n".join(lines))


def keep_evidence(visit: Visit, archive: Archive, name: str, contestant: Contestant, folder: Path, why: str) -> None:
    words = compile_words(contestant, visit.target)
    (folder / "failure.txt").write_text(f"{contestant}: {why}\n")
    (folder / "command.sh").write_text(f"heddle {' '.join(words)} -o kernel.c -o kernel.py\nrun time {name}\n")
    keep_code(visit, folder, words)
    kept = [file for file in folder.iterdir() if file.suffix not in (".c", ".so") and file.is_file()]
    archive.add(f"time.{name}.{contestant.label.replace('/', '.') or 'plain'}", kept)


def save(visit: Visit, problem: Problem, contestant: Contestant, result: Result, commit: str) -> None:
    who = {"commit": commit, "maker": contestant.maker, "kernel": contestant.kernel, "constants": contestant.constants}
    kept = {key: value for key, value in result.items() if key != "seconds" or not visit.rehearsal}
    kept |= {"rounds": []} if visit.rehearsal and "rounds" in kept else {}
    workload = problem.workload
    visit.save("timings.jsonl", problem=workload.name, sizes=workload.sizes, label=contestant.label, **who, **kept)


def names_of(rehearsal: bool) -> list[str]:
    return list(problems(rehearsal))


def time_problems(visit: Visit, names: list[str]) -> tuple[int, list[str]]:
    """Returns how many of Heddle's contestants failed, and the problems that there was no time for."""
    for package in ("triton", "torch"):
        if not is_installed(package):
            visit.say(f"Python has no {package}, so that does not compete")
    archive, reporting = Archive(visit.results), threading.Lock()
    commit = (ROOT / "commit").read_text().strip() if (ROOT / "commit").exists() else ""
    if (why := build(visit, FLUSH, visit.work / "flush", [])) and why != OUT_OF_TIME:
        sys.exit(f"cannot compile the kernel that flushes the caches: {why}")

    def time_problem(name: str) -> int | None:
        """How many failed; None if time ran out."""
        problem, folder = problems(visit.rehearsal)[name], visit.work / f"problem-{name}"
        contestants = contestants_of(problem, visit.target)
        results = results_of(visit, problem, contestants, folder)
        if any(OUT_OF_TIME in (result.get("failure"), result.get("refusal")) for result in results):
            return None
        entries = list(zip(contestants, results))
        faults = [
            (i, why) for i, entry in enumerate(entries) if entry[0].maker == "Heddle" and (why := fault_of(*entry))
        ]
        for index, why in faults:
            keep_evidence(visit, archive, name, contestants[index], folder / str(index), why)
        with reporting:
            for contestant, result in entries:
                save(visit, problem, contestant, result, commit)
            report(visit, problem, entries)
        return len(faults)

    with ThreadPoolExecutor(CONTESTS_AT_ONCE) as pool:
        counts = list(pool.map(time_problem, names))
    return sum(filter(None, counts)), [name for name, count in zip(names, counts) if count is None]
