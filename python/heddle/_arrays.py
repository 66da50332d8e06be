"""Arrays, and the devices and streams that they are on.

Every `.py` that the compiler writes holds a copy of all that follows this text, beside functions that bear its kernels'
names. So nothing here needs more than the standard library, and built-ins are named in full: a kernel may be `sum`.
"""

from __future__ import annotations

import builtins as _builtins
import contextlib as _contextlib
import ctypes as _ctypes
import operator as _operator
import sys as _sys
import threading as _threading
import typing as _typing

# For each element type: its bits, PyTorch's name for it, and the codes that an array interface may give. NumPy has no
# code for the last few, so they are taken as raw bits.
_TYPES = {
    "bool": (8, "bool", "b1"),
    "i8": (8, "int8", "i1"),
    "i16": (16, "int16", "i2"),
    "i32": (32, "int32", "i4"),
    "i64": (64, "int64", "i8"),
    "u8": (8, "uint8", "u1"),
    "u16": (16, "uint16", "u2"),
    "u32": (32, "uint32", "u4"),
    "u64": (64, "uint64", "u8"),
    "f16": (16, "float16", "f2"),
    "f32": (32, "float32", "f4"),
    "f64": (64, "float64", "f8"),
    "tf32": (32, "float32", "f4"),
    "bf16": (16, "bfloat16", "V2 u2"),
    "f8e4m3": (8, "float8_e4m3fn", "V1 f1 u1"),
    "f8e5m2": (8, "float8_e5m2", "V1 f1 u1"),
    "f8e4m3fnuz": (8, "float8_e4m3fnuz", "V1 f1 u1"),
    "f8e5m2fnuz": (8, "float8_e5m2fnuz", "V1 f1 u1"),
    "f8e8m0": (8, "float8_e8m0fnu", "V1 f1 u1"),
    "f4e2m1": (4, "float4_e2m1fn_x2", "V1 u1"),
    "i4": (4, "uint8", "V1 u1"),
    "u4": (4, "uint8", "V1 u1"),
}
# The first type that has each name or code.
_ELEMENTS = {word: element for element, row in [*_TYPES.items()][::-1] for word in row[1:]}
_WRONG_TYPE, _WRONG_VALUE = 1, 2


class _Argument(_ctypes.Structure):
    """HeddleArgument, which the checks in C read."""

    _fields_ = (
        ("type", _ctypes.c_char_p),
        ("integer", _ctypes.c_int64),
        ("real", _ctypes.c_double),
        ("data", _ctypes.c_void_p),
        ("rank", _ctypes.c_int),
        ("shape", _ctypes.POINTER(_ctypes.c_int64)),
        ("strides", _ctypes.POINTER(_ctypes.c_int64)),
    )


def _scalar_argument(value: _typing.Any) -> _Argument:
    with _contextlib.suppress(TypeError):
        if -(2**63) <= (number := _operator.index(value)) < 2**64:
            return _Argument(b"i64" if number < 2**63 else b"u64", integer=number)
    if _builtins.hasattr(value, "__float__") and not _builtins.getattr(value, "ndim", 0):
        with _contextlib.suppress(TypeError, OverflowError):
            return _Argument(b"f64", real=_builtins.float(value))
    return _Argument(f"a value of type {_builtins.type(value).__name__}".encode())


class _Array(_typing.NamedTuple):
    """A tensor argument."""

    name: _builtins.str
    written: _builtins.bool
    address: _builtins.int
    shape: _typing.Any
    strides: _typing.Any  # in elements; None if it is dense
    spelling: _builtins.str  # of its type: a name, or a code
    on_host: _builtins.bool
    tensor: _typing.Any = None  # PyTorch's
    stream: _typing.Any = None  # that the interface names, where there may be work on it
    owner: _typing.Any = None  # keeps the memory alive

    def argument(self, wanted: _builtins.str) -> _Argument:
        is_wanted = self.spelling in _TYPES[wanted][2].split()
        element = wanted if is_wanted else _ELEMENTS.get(self.spelling, f"'{self.spelling}'")
        numbers = _ctypes.c_int64 * _builtins.len(self.shape)
        strides = numbers(*self.strides) if self.strides else None
        return _Argument(element.encode(), 0, 0, self.address, _builtins.len(self.shape), numbers(*self.shape), strides)


def _torch_of(value: _typing.Any) -> _typing.Any:
    """PyTorch, if the value is one of its tensors. It is never imported from here."""
    torch = _sys.modules.get("torch")
    return torch if torch and _builtins.isinstance(value, torch.Tensor) else None


def _from_torch(name: _builtins.str, written: _builtins.bool, tensor: _typing.Any) -> _Array:
    if not (tensor.is_cuda or tensor.is_cpu):
        raise ValueError(f"{name} is on {tensor.device}, where no kernel can run")
    if tensor.layout != _sys.modules["torch"].strided or tensor.is_nested:
        raise ValueError(f"{name} is sparse or nested, which a kernel cannot follow")
    for bit, is_set in ("neg", tensor.is_neg()), ("conj", tensor.is_conj()):
        if is_set:
            raise ValueError(f"{name} has PyTorch's {bit} bit set; pass {name}.resolve_{bit}()")
    spelling = f"{tensor.dtype}".removeprefix("torch.")
    shape = (*tensor.shape,)
    return _Array(name, written, tensor.data_ptr(), shape, tensor.stride(), spelling, not tensor.is_cuda, tensor)


def _from_interface(name: _builtins.str, written: _builtins.bool, interface: _typing.Any) -> _Array:
    """NumPy's interface and CUDA's are alike."""
    code = interface["typestr"].lstrip("<|=")
    width = _builtins.int(code[1:]) if code[1:].isdigit() else 1
    address, read_only = interface["data"]
    if read_only and written:
        raise ValueError(f"{name} is read-only, but the kernel writes it")
    if interface.get("mask") is not None:
        raise ValueError(f"{name} has a mask, which a kernel cannot follow")
    strides = interface.get("strides")
    if strides and [stride for stride in strides if stride % width]:
        raise ValueError(f"{name} has strides that are not whole elements")
    strides = strides and [stride // width for stride in strides]
    shape = (*interface["shape"],)
    return _Array(name, written, address or 0, shape, strides, code, False, stream=interface.get("stream"))


class _Driver:
    """The copy of CUDA or HIP that the launcher uses, for arrays that are not PyTorch's."""

    # Attributes of a pointer, and other numbers that the two have in common
    CONTEXT, MEMORY_TYPE, IS_MANAGED, DEVICE_ORDINAL = 1, 2, 8, 9
    DEVICE_MEMORY, PER_THREAD_STREAM, RELAXED_CAPTURE, UNTIMED_EVENT = 2, 2, 2, 2

    # There is a workspace for each context and stream. None is freed, since a graph may use it.
    workspaces: _typing.ClassVar[_typing.Any] = {}
    workspace_lock = _threading.Lock()

    def __init__(self, handle: _builtins.int, is_hip: _builtins.int) -> None:
        self.library, self.is_hip = _ctypes.CDLL(None, handle=handle), is_hip

    def attempt(self, cuda: _builtins.str, hip: _builtins.str, *words: _builtins.int) -> _typing.Any:
        function = _builtins.getattr(self.library, hip if self.is_hip else cuda)
        status = function(*_builtins.map(_ctypes.c_size_t, words))
        if status and self.is_hip:
            self.library.hipGetLastError()  # Otherwise the program's next check would report it.
        return status

    def call(self, cuda: _builtins.str, hip: _builtins.str, *words: _builtins.int) -> None:
        if status := self.attempt(cuda, hip, *words):
            text = _ctypes.c_char_p()
            self.attempt("cuGetErrorString", "hipDrvGetErrorString", status, _ctypes.addressof(text))
            raise RuntimeError(f"{hip if self.is_hip else cuda} failed: {(text.value or b'').decode()} ({status})")

    def get(self, cuda: _builtins.str, hip: _builtins.str, *words: _builtins.int) -> _builtins.int:
        """What a function gives through its first parameter."""
        word = _ctypes.c_size_t()
        self.call(cuda, hip, _ctypes.addressof(word), *words)
        return word.value

    def attribute(self, array: _Array, which: _builtins.int) -> _builtins.int:
        """0 for memory that the driver does not know."""
        word = _ctypes.c_size_t()
        self.attempt("cuPointerGetAttribute", "hipPointerGetAttribute", _ctypes.addressof(word), which, array.address)
        return word.value

    def device_of(self, array: _Array) -> _typing.Any:
        """None for memory that any device can reach."""
        if not array.address or self.attribute(array, self.MEMORY_TYPE) != self.DEVICE_MEMORY:
            return None
        return None if self.attribute(array, self.IS_MANAGED) else self.attribute(array, self.DEVICE_ORDINAL)

    @_contextlib.contextmanager
    def on_device(self, device: _builtins.int, array: _Array) -> _typing.Iterator[None]:
        """A thread that had no CUDA context keeps the array's."""
        names = "cuCtxSetCurrent", "hipSetDevice"
        old = new = self.get("cuCtxGetCurrent", "hipGetDevice")
        if self.is_hip:
            new = device
        elif not old or self.get("cuCtxGetDevice", "") != device:
            new = self.attribute(array, self.CONTEXT) or self.get("cuDevicePrimaryCtxRetain", "", device)
        if new != old:
            self.call(*names, new)
        try:
            yield
        finally:
            if new != old and (old or self.is_hip):
                self.call(*names, old)

    def is_capturing(self, stream: _builtins.int) -> _builtins.bool:
        state = _ctypes.c_int()
        if stream:
            self.call("cuStreamIsCapturing", "hipStreamIsCapturing", stream, _ctypes.addressof(state))
        return state.value != 0

    def order(self, first: _builtins.int, then: _builtins.int) -> None:
        event = self.get("cuEventCreate", "hipEventCreateWithFlags", self.UNTIMED_EVENT)
        try:
            self.call("cuEventRecord", "hipEventRecord", event, first)
            self.call("cuStreamWaitEvent", "hipStreamWaitEvent", then, event, 0)
        finally:
            self.attempt("cuEventDestroy_v2", "hipEventDestroy", event)

    @_contextlib.contextmanager
    def joined(self, stream: _builtins.int, arrays: _typing.Any) -> _typing.Iterator[None]:
        """Puts work on the stream after what the arrays' own streams hold, and before what they are given next."""
        others = {_handle_of(array.stream) for array in arrays if array.stream is not None} - {stream}
        if others and self.is_capturing(stream):  # A graph cannot wait for work outside it.
            others = {other for other in others if self.is_capturing(other)}
        for other in others:
            self.order(other, stream)
        try:
            yield
        finally:
            for other in others:
                self.order(stream, other)

    def allocate(self, size: _builtins.int) -> _builtins.int:
        """A capture forbids this unless the thread relaxes that, which is safe for memory that outlives the graph."""
        mode, address = _ctypes.c_int(self.RELAXED_CAPTURE), _ctypes.c_size_t()
        exchange = "cuThreadExchangeStreamCaptureMode", "hipThreadExchangeStreamCaptureMode", _ctypes.addressof(mode)
        self.call(*exchange)
        status = self.attempt("cuMemAlloc_v2", "hipMalloc", _ctypes.addressof(address), size)
        self.call(*exchange)
        if status:
            raise MemoryError(f"cannot allocate {size} bytes on the GPU")
        return address.value

    def workspace(self, stream: _builtins.int, size: _builtins.int) -> _typing.Any:
        """Hold the lock until the launch is enqueued, so that no other comes between its memset and its kernel."""
        context = _ctypes.c_size_t()  # A context's address is used again after it is destroyed, but not its id.
        self.call("cuCtxGetId", "hipGetDevice", *([] if self.is_hip else [0]), _ctypes.addressof(context))
        thread = _threading.get_native_id() if stream == self.PER_THREAD_STREAM else None
        key = self.is_hip, context.value, stream, thread
        had = self.workspaces.get(key, (0, None))[0]
        if had < size:
            size = _builtins.max(size, 2 * had)
            self.workspaces[key] = size, self.allocate(size)
        return self.workspaces[key][1]


def _handle_of(stream: _typing.Any) -> _builtins.int:
    """The legacy default stream is both 0 and 1, but an older HIP knows only 0."""
    if _builtins.hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    for name in ("cuda_stream", "ptr", "handle", "value"):
        stream = _builtins.getattr(stream, name, stream)
    handle = _operator.index(stream or 0)
    return 0 if handle == 1 else handle


class _Site:
    """Where a launch on a GPU takes place. Inside `with`, the arrays' device is current, and their streams wait."""

    def __init__(self, arrays: _typing.Any, stream: _typing.Any, open_driver: _typing.Any) -> None:
        """`open_driver(vendor)` gives the handle of that vendor's driver, if there is one."""
        self.arrays, self.stack = arrays, _contextlib.ExitStack()
        self.tensors = [array.tensor for array in arrays if array.tensor is not None]
        all_of_torch = self.tensors and _builtins.len(self.tensors) == _builtins.len(arrays)
        self.driver: _typing.Any = None if all_of_torch else self.find_driver(open_driver)
        self.place = self.find_device()
        if stream is None and self.tensors:
            stream = _torch_of(self.tensors[0]).cuda.current_stream(self.tensors[0].device)
        if stream is None:
            stream = _builtins.next((array.stream for array in arrays if array.stream), None)
        self.stream = _handle_of(stream)

    def find_driver(self, open_driver: _typing.Any) -> _typing.Any:
        """The one that knows the arrays' memory, if both vendors' are there; None if neither is."""
        drivers = [_Driver(handle, vendor) for vendor in (0, 1) if (handle := open_driver(vendor))]
        for driver in drivers[1:]:
            if _builtins.any(driver.attribute(array, driver.MEMORY_TYPE) for array in self.arrays):
                return driver
        return drivers[0] if drivers else None

    def find_device(self) -> _typing.Any:
        """The device that the arrays are on, and one of them; None if they are on no one in particular."""
        found: _typing.Any = {}
        for array in self.arrays:
            of_torch = array.tensor is not None
            device = array.tensor.device.index if of_torch else self.driver and self.driver.device_of(array)
            if device is not None:
                found.setdefault(device, array)
        if _builtins.len(found) > 1:
            places = ", ".join(f"{array.name} on {device}" for device, array in found.items())
            raise ValueError(f"the tensors are on different devices: {places}")
        return found.popitem() if found else None

    def __enter__(self) -> _Site:
        with self.stack as stack:
            if self.tensors:
                stack.enter_context(_torch_of(self.tensors[0]).cuda.device(self.tensors[0].device))
            elif self.place:
                stack.enter_context(self.driver.on_device(*self.place))
            if self.driver:
                stack.enter_context(self.driver.joined(self.stream, self.arrays))
            self.stack = stack.pop_all()
        return self

    def __exit__(self, *_: _builtins.object) -> None:
        self.stack.close()

    def workspace(self, size: _builtins.int) -> _typing.Any:
        """The address of memory that a launch may use, if it is enqueued inside the `with`."""
        if not self.tensors:
            self.stack.enter_context(self.driver.workspace_lock)
            return self.driver.workspace(self.stream, size)
        torch = _torch_of(self.tensors[0])
        with torch.cuda.stream(_torch_stream(torch, self.stream)):  # Memory is reused in its own stream's order.
            self.memory = torch.empty(size, dtype=torch.uint8, device=self.tensors[0].device)
        return self.memory.data_ptr()


def _torch_stream(torch: _typing.Any, handle: _builtins.int) -> _typing.Any:
    return torch.cuda.ExternalStream(handle) if handle else torch.cuda.default_stream()


def _count_writes(arrays: _typing.Any) -> None:
    """By this autograd learns that a value which it saved is gone."""
    for array in arrays:
        if array.written and array.tensor is not None and not array.tensor.is_inference():
            _torch_of(array.tensor).autograd.graph.increment_version(array.tensor)


def _checked_units(max_units: _typing.Any) -> _builtins.int:
    if not _builtins.hasattr(max_units, "__index__"):
        raise TypeError(f"max_units must be an integer, not {max_units!r}")
    if not -(2**31) <= max_units < 2**31:
        raise ValueError(f"max_units is {max_units}, outside the range of i32")
    return _operator.index(max_units)
