"""Calls on any kind of array: NumPy's, or those with DLPack or `__cuda_array_interface__`. PyTorch's have a quicker
way, and come here when they are mixed with others or are at fault."""

import contextlib
import math
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ._arrays import (
    _TYPES,
    _Argument,
    _Array,
    _checked_units,
    _count_writes,
    _from_interface,
    _from_torch,
    _scalar_argument,
    _Site,
    _torch_of,
    _torch_stream,
)
from ._library import AMD, CURRENT_DEVICE, NVIDIA, ON_GPU, Code, Launch, host_place, host_setting, library, target_of
from ._outputs import Output

if TYPE_CHECKING:
    from ._kernel import Kernel

DLPACK_HOST, DLPACK_GPU = (1, 3, 11), (2, 10, 13)  # plain and pinned memory; CUDA's, ROCm's and managed


def from_dlpack(name: str, written: bool, value: Any) -> _Array:
    import tvm_ffi

    try:
        kind = value.__dlpack_device__()[0]
        view = tvm_ffi.from_dlpack(value)
    except (BufferError, RuntimeError, TypeError) as error:
        raise ValueError(f"{name} cannot be read through DLPack: {error}") from error
    if kind not in DLPACK_HOST + DLPACK_GPU:
        raise ValueError(f"{name} is on a device where no kernel can run")
    spelling = str(view.dtype).replace("float4_e2m1fnx2", "float4_e2m1fn_x2")
    # The producer has made the default stream wait for its own.
    on_host, shape = kind in DLPACK_HOST, tuple(view.shape)
    return _Array(
        name, written, view.data_ptr(), shape, view.strides, spelling, on_host, None, None if on_host else 1, view
    )


def describe(name: str, written: bool, value: Any) -> _Array:
    if _torch_of(value):
        return _from_torch(name, written, value)
    if (interface := getattr(value, "__cuda_array_interface__", None)) is not None:
        return _from_interface(name, written, interface)
    interface = getattr(value, "__array_interface__", {})
    if isinstance(interface.get("data"), tuple) and "__ref" not in interface:  # A NumPy scalar would give a copy.
        if hasattr(value, "mask"):
            raise ValueError(f"{name} has a mask, which a kernel cannot follow")
        array = _from_interface(name, written, interface)._replace(on_host=True)
        own = getattr(getattr(value, "dtype", None), "name", "void")  # Only this tells the types of ml_dtypes apart.
        is_added = (array.spelling[0] == "V" or array.spelling == "f1") and not own.startswith("void")
        return array._replace(spelling=own) if is_added else array
    if hasattr(value, "__dlpack__"):
        return from_dlpack(name, written, value)
    raise TypeError(f"{name} must be a tensor or an array, not {type(value).__name__}")


class DeviceArray:
    """An output in a GPU's memory. CuPy, Numba and PyTorch take it with no copy."""

    def __init__(self, site: _Site, output: Output, shape: tuple[int, ...]) -> None:
        bits, _, codes = _TYPES[output.element]
        size, driver = math.prod(shape) * max(bits // 8, 1), site.driver
        address = driver.allocate(size) if size else 0
        weakref.finalize(self, driver.attempt, "cuMemFree_v2", "hipFree", address).atexit = False
        if size and not output.filled:
            driver.call("cuMemsetD8Async", "hipMemsetAsync", address, 0, size, site.stream)
        self.shape = shape
        self.__cuda_array_interface__ = {
            "version": 3,
            "shape": shape,
            "typestr": f"<{codes.split()[0 if bits > 4 else -1]}",
            "data": (address, False),
            "stream": site.stream or 1,
        }


def torch_type(torch: Any, output: Output) -> Any:
    return getattr(torch, _TYPES[output.element][1])


def make(output: Output, values: Sequence[Any], arrays: Sequence[_Array], site: _Site | None) -> Any:
    """An array of the same library as the others, where that can be."""
    shape = tuple(output.shape(values))
    if tensors := [array.tensor for array in arrays if array.tensor is not None]:
        torch = _torch_of(tensors[0])
        with torch.cuda.stream(_torch_stream(torch, site.stream)) if site else contextlib.nullcontext():
            return tensors[0].new_zeros(
                shape, dtype=torch.uint8 if _TYPES[output.element][0] < 8 else torch_type(torch, output)
            )
    if site:
        return DeviceArray(site, output, shape)
    import ml_dtypes
    import numpy

    bits, name, _ = _TYPES[output.element]
    return numpy.zeros(shape, numpy.uint8 if bits < 8 else getattr(ml_dtypes, name, name))


def arguments_of(kernel: "Kernel", code: Code, values: Sequence[Any]) -> list[_Argument]:
    return [
        value.argument(compiled["type"])
        if isinstance(value, _Array)
        else _Argument()
        if value is None and parameter.fixed
        else _scalar_argument(value)
        for parameter, compiled, value in zip(kernel._parameters, code.parameters, values)
    ]


def refuse_scalar_gradients(kernel: "Kernel", values: Sequence[Any]) -> None:
    for parameter, value in zip(kernel._parameters, values):
        if parameter.shape is None and wants_gradient(value):
            raise RuntimeError(f"{parameter.name} is a scalar, and can have no gradient")


def wants_gradient(value: Any) -> bool:
    return bool(_torch_of(value) and value.requires_grad and _torch_of(value).is_grad_enabled())


def call(kernel: "Kernel", given: Sequence[Any], stream: Any, max_units: Any) -> Any:
    values, left_out = list(given), [i for i in kernel._outs if given[i] is None]
    for i in kernel._tensors:
        if i not in left_out:
            values[i] = describe(kernel._parameters[i].name, kernel._parameters[i].access != "in", given[i])
    arrays = [value for value in values if isinstance(value, _Array)]
    sides = {array.on_host: array.name for array in reversed(arrays)}
    if len(sides) > 1:
        raise ValueError(f"{sides[False]} is on a GPU, but {sides[True]} is in the host's memory")
    refuse_scalar_gradients(kernel, values)
    for array in arrays:
        if wants_gradient(array.tensor):
            raise RuntimeError(f"{array.name} requires a gradient, so each tensor must be PyTorch's")
    launch = Launch(CURRENT_DEVICE, max_units=_checked_units(max_units))
    with contextlib.ExitStack() as stack:
        site = stack.enter_context(_Site(arrays, stream, library.heddle_driver)) if False in sides else None
        if site:
            is_amd = _torch_of(site.tensors[0]).version.hip if site.tensors else site.driver and site.driver.is_hip
            place, target = ON_GPU, target_of(AMD if is_amd else NVIDIA, CURRENT_DEVICE)
        else:
            place, target = host_place(host_setting())
        code = kernel._variants.for_call(values, place, target)
        made = {i: make(code.outputs[i], values, arrays, site) for i in left_out}
        for i, output in made.items():
            values[i] = describe(kernel._parameters[i].name, True, output)
        if place == ON_GPU and not site:
            site = stack.enter_context(_Site([], stream, library.heddle_driver))
        launch.stream = site and site.stream
        code.launch(arguments_of(kernel, code, values), launch, site.workspace if site else int)
    _count_writes(arrays)
    return results(list(made.values()))


def results(made: Sequence[Any]) -> Any:
    return None if not made else made[0] if len(made) == 1 else tuple(made)
