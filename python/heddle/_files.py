"""The package's own files, and the cache on disk.

An entry of the cache is written whole and then renamed, and its reader checks it. So no entry can be wrong, and the
locks only save many processes from making the same one.
"""

import contextlib
import fcntl
import hashlib
import os
import uuid
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

PACKAGE = Path(__file__).absolute().parent
COMMAND = PACKAGE / "bin/heddle"
LIBRARIES = PACKAGE / "lib"


def cache_folder() -> Path:
    if chosen := os.environ.get("HEDDLE_CACHE"):
        return Path(chosen)
    usual = os.environ.get("XDG_CACHE_HOME", "")
    return Path(usual if os.path.isabs(usual) else os.path.expanduser("~/.cache"), "heddle")


def entry_path(name: str, kind: str, *key: object) -> Path:
    return cache_folder() / f"{name[:100]}-{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.{kind}"


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Where the folder cannot be written, or has no locks, there is none."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = stack.enter_context(open(path.with_suffix(".lock"), "ab"))
            fcntl.flock(lock, fcntl.LOCK_EX)
            stack.callback(fcntl.flock, lock, fcntl.LOCK_UN)  # A child that was forked meanwhile shares the file.
        yield


def read_entry(path: Path, restore: Callable[[bytes], T]) -> T | None:
    try:
        return restore(path.read_bytes())
    except (OSError, ValueError):
        return None


def write_entry(path: Path, data: bytes) -> None:
    temporary = path.with_suffix(f".{uuid.uuid4().hex}.part")
    try:
        temporary.write_bytes(data)
        temporary.replace(path)
    except OSError as error:
        warnings.warn(f"Heddle cannot write to its cache, {path.parent}: {error.strerror}", stacklevel=1)
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def cached(path: Path, restore: Callable[[bytes], T], make: Callable[[], tuple[T, bytes | None]]) -> T:
    """`restore` raises ValueError for a damaged entry. `make` gives the value, and the bytes to keep, if any."""
    if (found := read_entry(path, restore)) is not None:
        return found
    with locked(path):
        if (found := read_entry(path, restore)) is not None:
            return found
        made, data = make()
        if data is not None:
            write_entry(path, data)
        return made
