"""Launches a kernel once, and then replays it in a graph, on the workspace that each run leaves to the next.

It runs in a process of its own, with the emulator for a driver. The job comes in as a pickle, and each run's outputs
go out as one.
"""

import ctypes
import pickle
import sys
from typing import Any

import ml_dtypes
import numpy as np

import heddle
from driver import OnDevice, call, download, get, upload, use

TYPES: dict[str, Any] = {"bf16": ml_dtypes.bfloat16, "f8e4m3": ml_dtypes.float8_e4m3fn, "bool": np.bool_}


def type_of(element: str) -> Any:
    return TYPES.get(element) or np.dtype(f"{element[0]}{int(element[1:]) // 8}")


def replay(job: dict[str, Any]) -> list[dict[str, Any]]:
    kernel = getattr(heddle.load(job["path"], **job["constants"]), job["kernel"])
    types = {each["name"]: type_of(each["type"]) for each in job["tensors"]}
    written = [each["name"] for each in job["tensors"] if each["access"] != "in"]
    start = {name: np.ascontiguousarray(value, types[name]) for name, value in job["values"].items() if name in types}
    use(0)
    given = job["values"] | {name: OnDevice(value) for name, value in start.items()}
    stream, graph = get("cuStreamCreate", "hipStreamCreateWithFlags", 1), ctypes.c_size_t()

    def outputs() -> dict[str, Any]:
        call("cuStreamSynchronize", "hipStreamSynchronize", stream)
        found = {name: download(given[name]).view(types[name]).astype(np.float64) for name in written}
        for name in written:
            upload(given[name], start[name])
        return found

    kernel(**given, stream=stream)
    runs = [outputs()]
    call("cuStreamBeginCapture_v2", "hipStreamBeginCapture", stream, 0)
    kernel(**given, stream=stream)
    call("cuStreamEndCapture", "hipStreamEndCapture", stream, ctypes.addressof(graph))
    executable = get("cuGraphInstantiateWithFlags", "hipGraphInstantiateWithFlags", graph.value, 0)
    for _ in range(job["replays"]):
        call("cuGraphLaunch", "hipGraphLaunch", executable, stream)
        runs.append(outputs())
    return runs


if __name__ == "__main__":
    pickle.dump(replay(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
