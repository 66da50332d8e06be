"""Replays a launch that was captured outside the project, for a kernel that comes from no package.

A capture is a JSON object in $PEERS/captures/SOURCE/TARGET/FAMILY/VARIANT.json:

    module                      a file of PTX or LLVM IR, relative to the capture
    entry, grid, cluster, threads, shared_bytes
    registers                   as peers/registers.py gives them
    buffers                     each has `bytes`, and `pieces` if its values steer the kernel
    parameters                  each is a list of pieces

A piece is bytes in hexadecimal, {"buffer": INDEX} for an address, or that with the fields of a TensorMap.
"""

import json
import struct
from pathlib import Path
from typing import Any

from peers.build import PEERS

from ..driver import Driver, Launch, TensorMap
from .rows import Row


def capture_of(row: Row) -> Path:
    return PEERS / "captures" / f"{row}.json"


def captured_registers(path: Path) -> str:
    return str(json.loads(path.read_text())["registers"])


def replay(path: Path, driver: Driver) -> None:
    capture = json.loads(path.read_text())
    addresses = [driver.allocate(buffer["bytes"]) for buffer in capture["buffers"]]

    def encode(piece: Any) -> bytes:
        if isinstance(piece, str):
            return bytes.fromhex(piece)
        address = addresses[piece.pop("buffer")]
        return driver.encode(TensorMap(address=address, **piece)) if piece else struct.pack("Q", address)

    for address, buffer in zip(addresses, capture["buffers"], strict=True):
        if "pieces" in buffer:
            driver.write(address, b"".join(map(encode, buffer["pieces"])))
    parameters = [b"".join(map(encode, pieces)) for pieces in capture["parameters"]]
    shape = capture["grid"], capture["threads"], capture["shared_bytes"]
    launch = Launch(capture["entry"], *shape, parameters, capture["cluster"])
    driver.run((path.parent / capture["module"]).read_text(), launch)
