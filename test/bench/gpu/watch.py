"""Runs whatever touches the GPU in a process of its own, so that a hang or a fault costs only that one step."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass

POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Outcome:
    output: str
    failure: str | None


def watched(command: Sequence[object], patience: float, deadline: float) -> Outcome:
    """Ends the command and its children once it has been silent for `patience` seconds, or at the deadline."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        child = subprocess.Popen([*map(str, command)], stdout=output, stderr=errors, start_new_session=True)
        heard, size, failure = time.monotonic(), 0, None
        try:
            while not failure and child.poll() is None:
                time.sleep(POLL_SECONDS)
                now = time.monotonic()
                if (grown := os.fstat(output.fileno()).st_size) > size:
                    heard, size = now, grown
                if now - heard > patience:
                    failure = f"hung: no answer in {patience:g} s"
                elif now > deadline:
                    failure = "out of time"
        finally:
            if child.poll() is None:
                os.killpg(child.pid, signal.SIGKILL)
                with contextlib.suppress(subprocess.TimeoutExpired):  # It may be stuck inside the driver.
                    child.wait(10)
        output.seek(0)
        errors.seek(0)
        if child.returncode and not failure:
            failure = errors.read().decode(errors="replace").strip() or f"exited with status {child.returncode}"
        return Outcome(output.read().decode(errors="replace"), failure)
