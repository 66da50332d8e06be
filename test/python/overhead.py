"""Prints the host's time for one call with cached code, beside Triton's if that is installed.

With a GPU the driver's own time counts too. `make bench-launch` gives it a driver that does nothing, and CPU tensors.
"""

import importlib.util
import time
from collections.abc import Callable

import torch

import heddle
from harness import ROOT

ROUNDS, CALLS = 41, 500  # A round must not fill the GPU's queue.


def main() -> None:
    has_gpu = torch.cuda.is_available()
    A, B, C = torch.zeros((3, 128, 128), dtype=torch.bfloat16, device="cuda" if has_gpu else "cpu")
    gemm = heddle.load(ROOT / "samples/gemm.tile").gemm
    calls: dict[str, Callable[[], object]] = {
        "gemm(A, B, C)": lambda: gemm(A, B, C),
        "gemm(A, B)": lambda: gemm(A, B),
        "gemm.op(A, B, C)": lambda: gemm.op(A, B, C),
    }
    if importlib.util.find_spec("triton"):
        from peers.triton_call import call_of

        calls["Triton"] = call_of(A, B, C)
    clock = time.perf_counter if has_gpu else time.thread_time
    rounds: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            call()
            if has_gpu:
                torch.cuda.synchronize()
            start = clock()
            for _ in range(CALLS):
                call()
            rounds[name].append((clock() - start) / CALLS * 1e6)
    for name, times in rounds.items():
        print(f"{name:18}{sorted(times)[ROUNDS // 2]:6.1f} us a call, in the median round of {ROUNDS}")


if __name__ == "__main__":
    main()
