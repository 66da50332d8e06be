"""Checks and times Heddle's kernels on this machine's GPU. Each command ends within eight minutes."""

import argparse
import os
import shlex
import signal
import sys
import tempfile
import time
from pathlib import Path

from harness import EMULATOR

from . import checks, fuzz, package, timings
from .contestants import VARIANTS
from .visit import Visit

COMMANDS = {"check": (checks.check, checks.names_of), "time": (timings.time_problems, timings.names_of)}
COMMANDS["python"] = package.check, package.names_of
FAILED, UNFINISHED = 1, 3  # exit statuses


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    parser.add_argument("command", choices=[*COMMANDS, "random"], nargs="?", default="check", help="default: check")
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these programs or problems")
    parser.add_argument("-o", dest="results", type=Path, default="results", metavar="FOLDER", help="default: results")
    parser.add_argument("--list", action="store_true", help="print the command's names, and exit")
    parser.add_argument("--rehearse", metavar="TARGET", help="run on the emulator as this target, and keep no time")
    parser.add_argument("--seconds", type=float, default=450, help="for the whole command; default: 450")
    parser.add_argument("--time-limit", type=int, default=10, metavar="SECONDS", help="for a launch; default: 10")
    parser.add_argument("--seed", type=int, default=0, help="of the first random program; default: 0")
    parser.add_argument("--variants", type=Path, metavar="FILE.json", help="Heddle's options to time, by problem")
    options = parser.parse_intermixed_args()
    known = COMMANDS[options.command][1](bool(options.rehearse)) if options.command in COMMANDS else []
    if options.list:
        print("\n".join(known))
        sys.exit(0)
    matches = {word: [name for name in known if word in (name, name.partition("-")[0])] for word in options.names}
    options.names = list(dict.fromkeys(name for names in matches.values() for name in names)) or known
    if unknown := [word for word, names in matches.items() if not names]:
        parser.error(f"{options.command} knows no {', '.join(unknown)}; --list prints the names")
    if not (options.seconds > 0 and options.time_limit > 0):
        parser.error("--seconds and --time-limit must be above 0")
    try:
        options.results.mkdir(parents=True, exist_ok=True)
        (options.results / "report.txt").touch()
    except OSError as error:
        parser.error(f"cannot write to {options.results}: {error.strerror}")
    return options


def main() -> int:
    options = parse_arguments()
    if options.variants:
        os.environ[VARIANTS] = str(options.variants.resolve())
    if options.rehearse:
        os.environ.update(LD_LIBRARY_PATH=str(EMULATOR), HEDDLE_EMU_TARGET=options.rehearse)
    with tempfile.TemporaryDirectory() as work:
        visit = Visit(options.results, Path(work), options.seconds, options.time_limit, bool(options.rehearse))
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: visit.stop())
        visit.find_gpu()
        visit.say(f"{options.command} on {visit.gpu} ({visit.target})")
        if options.command in COMMANDS:
            failed, left = COMMANDS[options.command][0](visit, options.names)
        else:
            failed, left = fuzz.random_programs(visit, options.seed), []
    visit.say(f"\n{failed} failed, in {time.monotonic() - visit.start:.0f} s; the results are in {options.results}")
    if left:
        visit.say(f"Time ran out. The rest is: run {options.command} {shlex.join(left)}")
    return FAILED if failed else UNFINISHED if left else 0


if __name__ == "__main__":
    sys.exit(main())
