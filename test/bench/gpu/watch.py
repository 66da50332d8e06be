"""Runs whatever touches the GPU in a process of its own, so that a hang or a fault costs only that one step."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

POLL_SECONDS = 0.02
OUT_OF_TIME = "out of time"


@dataclass(frozen=True)
class Outcome:
    output: str
    errors: str
    failure: str | None


def watched(command: Sequence[object], patience: float, is_late: Callable[[], bool], folder: Path | None) -> Outcome:
    """Ends the command and its children once it has been silent for `patience` seconds, or once it is late."""
    if is_late():
        return Outcome("", "", OUT_OF_TIME)
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        child = subprocess.Popen([*map(str, command)], stdout=output, stderr=errors, cwd=folder, start_new_session=True)
        heard, size, failure = time.monotonic(), 0, None
        try:
            while not failure and child.poll() is None:
                time.sleep(POLL_SECONDS)
                now = time.monotonic()
                if (grown := os.fstat(output.fileno()).st_size) > size:
                    heard, size = now, grown
                if now - heard > patience:
                    failure = f"hung: no answer in {patience:g} s"
                elif is_late():
                    failure = OUT_OF_TIME
        finally:
            if child.poll() is None:
                os.killpg(child.pid, signal.SIGKILL)
                with contextlib.suppress(subprocess.TimeoutExpired):  # It may be stuck inside the driver.
                    child.wait(10)
        output.seek(0)
        errors.seek(0)
        printed, said = (file.read().decode(errors="replace") for file in (output, errors))
        if child.returncode == -signal.SIGALRM:
            failure = "the launch hung: it did not end within the time limit"
        elif child.returncode and not failure:
            failure = said.strip() or f"exited with status {child.returncode}"
        return Outcome(printed, said, failure)
