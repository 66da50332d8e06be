"""Has the emulator's clock estimate kernels that are written in PTX or LLVM IR."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any
from unittest import mock

from emu import cuda, hip
from emu.library import Array, Library

H100_UNITS = 132
MIB = 1 << 20
# With these, a cycle lasts a nanosecond whatever the kernel does.
STEADY = "clock_mhz=1000,droop=0,launch_ns=0"
SHARED = ".extern .shared .align 1024 .b8 room[];"

Estimate = dict[str, Any]


@contextmanager
def buffer(library: Library, size: int, start: Array | None) -> Iterator[c_void_p]:
    """Device memory that holds `start`, and then zeros."""
    address = library.made(library.allocate, c_size_t(size))
    try:
        if start is not None:
            library.call(library.copy_in, address, start.tobytes(), c_size_t(start.nbytes))
        yield address
    finally:
        library.functions.heddle_emu_recover()
        library.call("hipFree" if library is hip.LIBRARY else "cuMemFree_v2", address)


def estimate(
    text: str,
    size: int = 256 * MIB,
    x: Array | None = None,
    shared_bytes: int = 0,
    settings: dict[str, object] | None = None,
    **shape: Any,
) -> Estimate:
    """`x` and `y` have `size` bytes each. `settings={"figures": ...}` sets HEDDLE_EMU_FIGURES, and so on."""
    is_amd = text.startswith("target triple")
    library = hip.LIBRARY if is_amd else cuda.LIBRARY
    with tempfile.TemporaryDirectory() as folder:
        stats = Path(folder) / "stats"
        chosen = {"timing": 1, "stats": stats, "target": "gfx942" if is_amd else "sm_90a"} | (settings or {})
        with mock.patch.dict(os.environ, {f"HEDDLE_EMU_{name.upper()}": str(it) for name, it in chosen.items()}):
            entry = hip.function(text) if is_amd else cuda.function(text)
            with buffer(library, size, x) as first, buffer(library, size, None) as second:
                if is_amd:
                    hip.launch(entry, first, second, lds=shared_bytes, **shape)
                else:
                    cuda.call("cuFuncSetAttribute", entry, 8, c_uint64(shared_bytes))
                    cuda.launch(entry, first, second, dynamic_bytes=shared_bytes, **shape)
        found: Estimate = json.loads(stats.read_text())
        return found


def loop(trips: object, *body: str, name: str = "trip") -> str:
    """The body may read the count of trips so far in %NAME."""
    return "\n".join(
        [
            f"{{ .reg .b32 %{name}; .reg .pred %again_{name}; mov.b32 %{name}, 0; {name.upper()}:",
            *body,
            f"add.s32 %{name}, %{name}, 1; setp.lt.s32 %again_{name}, %{name}, {trips};",
            f"@%again_{name} bra {name.upper()}; }}",
        ]
    )


def repeat(count: int, line: str) -> str:
    """`@i` stands for the count so far."""
    return "\n".join(line.replace("@i", str(i)) for i in range(count))


def wait(barrier: str, parity: str) -> str:
    return (
        f"{{ .reg .pred %ok; SPIN: mbarrier.try_wait.parity.shared.b64 %ok, [{barrier}], {parity}; @!%ok bra SPIN; }}"
    )


def wgmma(columns: int = 128, name: str = "acc") -> str:
    """One product of 64 rows and a depth of 16, into the registers %NAME0 and on."""
    results = ", ".join(f"%{name}{i}" for i in range(columns // 2))
    return f"wgmma.mma_async.sync.aligned.m64n{columns}k16.f32.bf16.bf16 {{{results}}}, %d2, %d3, 1, 1, 1, 0, 0;"


def waits_for(found: Estimate, reason: str) -> float:
    return sum(each["share"] for each in found["waits"] if each["reason"] == reason)
