"""A program and its kernels."""

import os
import re
import sys
import types
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ._kernel import Kernel
from ._library import CompileError, Source
from ._variants import constant_text


class Kernels(types.SimpleNamespace):
    """A program's kernels, as attributes."""

    __module__ = "heddle"


def words_of(given: str | Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(map(os.fspath, given))


def make_kernels(source: Source, infer: Any, tune: Any, constants: Mapping[str, object]) -> Kernels:
    infer = words_of(infer)
    choices = {name: [constant_text(name, value) for value in values] for name, values in (tune or {}).items()}
    names = [*constants, *infer, *choices]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"{name} is given more than once, among the constants, infer and tune")
        if not choices.get(name, True):
            raise ValueError(f"tune gives no values for {name}")
    source = source.with_constants({name: constant_text(name, value) for name, value in sorted(constants.items())})
    described = source.with_constants({name: values[0] for name, values in choices.items()}).describe()
    if not described["kernels"]:
        raise CompileError(f"'{source.path}' has no kernel")
    kernels = {
        name: Kernel(source, described["digest"], name, parameters, infer, choices)
        for name, parameters in described["kernels"].items()
    }
    for name in infer:
        if not any(name in kernel._variants.inferred for kernel in kernels.values()):
            raise ValueError(f"infer names {name}, which is neither the type nor a dimension of any tensor")
        source.with_constants({name: "0"}).describe()  # Only what -D can set may be inferred.
    if sys.modules.get("torch"):  # A saved program may name the ops before any call does.
        for kernel in kernels.values():
            kernel._in_torch()
    return Kernels(**kernels)


def load(
    path: str | os.PathLike[str],
    /,
    *,
    infer: Iterable[str] = (),
    tune: Mapping[str, Iterable[object]] | None = None,
    options: Iterable[str] = (),
    **constants: object,
) -> Kernels:
    """Reads a `.tile` file. Each kernel is compiled at its first call, for that call's device.

    Keywords set constants, as -D does. `infer` names constants to read from each call's tensors: a type, or a
    dimension. `tune` gives values for constants, of which the fastest are found for each device and size. `options`
    are more of the command's, such as "--aligned".
    """
    return make_kernels(
        Source(os.path.abspath(path), Path(path).read_bytes(), anchored(options)), infer, tune, constants
    )


def compile(
    source: str,
    /,
    *,
    infer: Iterable[str] = (),
    tune: Mapping[str, Iterable[object]] | None = None,
    options: Iterable[str] = (),
    **constants: object,
) -> Kernels:
    """Does what `load` does, for a program's text. Imports are looked for in the current folder."""
    if not isinstance(source, str):
        raise TypeError(f"source must be a program's text, not {source!r}; heddle.load takes a path")
    text = source.encode(errors="surrogateescape")
    return make_kernels(Source(os.path.abspath("<source>"), text, anchored(options)), infer, tune, constants)


def anchored(options: Iterable[str]) -> tuple[str, ...]:
    """Makes each -I folder absolute, since the current folder may change before a kernel is compiled."""
    words = re.sub("(^|\0)-I\0", r"\1-I", "\0".join(words_of(options))).split("\0")
    return tuple(f"-I{os.path.abspath(word[2:])}" if word.startswith("-I") else word for word in words if word)
