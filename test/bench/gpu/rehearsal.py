"""Stands in for a GPU: PyTorch computes on the processor, Triton in its interpreter, and Heddle on the emulator."""

import contextlib
import importlib
import os
import types
from collections.abc import Callable
from typing import Any

import torch

from calibrate.driver import open_driver
from harness import EMULATOR


def on_emulator(target: str, launch: Callable[..., None], *arguments: Any) -> None:
    """Launches on copies of the tensors, and copies the last one back."""
    driver = open_driver(target, EMULATOR)

    def uploaded(tensor: Any) -> Any:
        data = tensor.view(torch.uint8).numpy().tobytes()
        address = driver.allocate(len(data))
        driver.write(address, data)
        code = "<V2" if tensor.dtype == torch.bfloat16 else tensor.numpy().dtype.str
        interface = {"shape": tuple(tensor.shape), "typestr": code, "data": (address, False), "version": 3}
        return types.SimpleNamespace(address=address, __cuda_array_interface__=interface)

    copies = [uploaded(argument) if torch.is_tensor(argument) else argument for argument in arguments]
    launch(*copies)
    result = arguments[-1]
    data = bytearray(driver.read(copies[-1].address, result.nbytes))
    result.copy_(torch.frombuffer(data, dtype=result.dtype).view(result.shape))


def interpret_triton() -> None:
    """Its interpreter would multiply the bits of bf16 operands, so they are widened first."""
    os.environ["TRITON_INTERPRET"] = "1"
    with contextlib.suppress(ImportError):
        language, interpreter = map(importlib.import_module, ["triton.language", "triton.runtime.interpreter"])
        dot = interpreter.InterpreterBuilder.create_dot

        def widened_dot(builder: Any, a: Any, b: Any, *rest: Any) -> Any:
            return dot(builder, builder.cast_impl(a, language.float32), builder.cast_impl(b, language.float32), *rest)

        interpreter.InterpreterBuilder.create_dot = widened_dot
