"""Eager calls on PyTorch's tensors. One that nothing in PyTorch needs to see goes straight to the library."""

import contextlib
import ctypes
import statistics
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
import tvm_ffi
from torch.autograd import forward_ad

from . import _foreign
from ._arrays import _TYPES, _handle_of, _torch_stream
from ._files import LIBRARIES
from ._library import AMD, NVIDIA, ON_GPU, RUN_FAILED, Code, check, host_place, host_setting, target_of
from ._ops import Ops
from ._outputs import Output

if TYPE_CHECKING:
    from ._kernel import Kernel

BINDING = ctypes.CDLL(str(LIBRARIES / "libheddle_ffi.so"))
# It gives 0, or the bytes of workspace that it lacks, or a status negated.
launch = tvm_ffi.Function.__from_extern_c__(ctypes.cast(BINDING.heddle_ffi_launch, ctypes.c_void_p).value or 0)

VENDOR = AMD if torch.version.hip else NVIDIA
PLAIN = (torch.Tensor, torch.nn.Parameter)
DTYPES = {element: getattr(torch, row[1], torch.uint8) for element, row in _TYPES.items()}
REPEATS, CACHE_BYTES = 10, 256 << 20  # for timing

current_stream = getattr(torch._C, "_cuda_getCurrentRawStream", None)
count_writes, is_grad_enabled = torch._C._increment_version, torch.is_grad_enabled
modes, is_tracing = torch._C._len_torch_dispatch_stack, torch._C._is_tracing
is_transforming = torch._C._are_functorch_transforms_active


def make(output: Output, values: Sequence[Any], like: Any) -> Any:
    shape, dtype = output.shape(values), DTYPES[output.element]
    if output.filled:
        # PyTorch parses loose numbers sooner than a list.
        return like.new_empty(*shape or [()]) if like.dtype is dtype else like.new_empty(*shape or [()], dtype=dtype)
    if dtype.itemsize == 1:  # PyTorch cannot fill all of its narrow types.
        return like.new_zeros(shape, dtype=torch.uint8).view(dtype)
    return like.new_zeros(shape, dtype=dtype)


class TorchKernel:
    def __init__(self, kernel: "Kernel") -> None:
        self.kernel, self.variants, self.tensors, self.outs = kernel, kernel._variants, kernel._tensors, kernel._outs
        self.written = [i for i in self.tensors if kernel._parameters[i].access != "in"]
        self.varies = bool(self.variants.open_names)
        self.codes: dict[Any, Code] = {}
        self.ops = Ops(self)

    def call(self, values: Sequence[Any], stream: Any, max_units: int) -> Any:
        """Decides who has to see the call."""
        is_watched = modes() or is_transforming() or is_tracing() or forward_ad._current_level >= 0
        first, made = None, ()
        for i in self.tensors:
            if type(value := values[i]) in PLAIN:
                if (value.requires_grad and is_grad_enabled()) or value.is_neg():
                    is_watched = True
            elif value is None and i in self.outs:
                made += (i,)  # type: ignore[assignment]
                continue
            elif isinstance(value, torch.Tensor):
                is_watched = True
            else:
                return _foreign.call(self.kernel, values, stream, max_units)
            if first is None:
                first = value
        if first is None:
            return _foreign.call(self.kernel, values, stream, max_units)
        if stream is not None and first.is_cuda:
            with torch.cuda.device(first.device), torch.cuda.stream(_torch_stream(torch, _handle_of(stream))):
                return self.call(values, None, max_units)
        if is_watched:
            return self.ops.dispatch(values, made, max_units)
        return self.run(values, first, made, max_units)

    def run(self, values: Any, first: Any, made: tuple[int, ...], max_units: int) -> Any:
        """`first` is any of the tensors. `made` numbers those that are left out, which it puts into `values`."""
        device = first.get_device()
        key = device if device >= 0 else host_setting() if first.is_cpu else None
        if self.varies:
            key = key, self.variants.key(values)
        if (code := self.codes.get(key)) is None:
            if not (first.is_cuda or first.is_cpu):
                return self.ops.dispatch(values, made, max_units)
            code = self.codes[key] = self.compile(values, first, made, max_units)
        for i in made:
            values[i] = make(code.outputs[i], values, first)
        stream = current_stream(device) if device >= 0 else 0  # type: ignore[misc]
        try:
            status = launch(code.address, device, stream, max_units, None, *values)
        except (BufferError, OverflowError, RuntimeError, TypeError, ValueError):
            status = -1
        if status:
            self.finish(code, values, first, stream, max_units, status)
        for i in self.written:
            if i not in made:
                count_writes((values[i],))
        if made:
            return values[made[0]] if len(made) == 1 else tuple([values[i] for i in made])
        return None

    def finish(self, code: Code, values: Sequence[Any], first: Any, stream: int, max_units: int, status: int) -> None:
        """Goes on with a launch that lacked a workspace, or that the binding could not take."""
        if status > 0 and first.is_cuda:
            workspace = first.new_empty(status, dtype=torch.uint8)
            status = launch(code.address, first.get_device(), stream, max_units, workspace, *values)
        if status == -RUN_FAILED:
            check(-status)
        if status:  # The general way takes more kinds of values, and names what is wrong.
            _foreign.refuse_scalar_gradients(self.kernel, values)
            with torch.no_grad():
                _foreign.call(self.kernel, values, None, max_units)

    def compile(self, values: Sequence[Any], first: Any, made: tuple[int, ...], max_units: int) -> Code:
        if not first.is_cuda:
            return self.variants.for_call(values, *host_place(host_setting()))
        target = target_of(VENDOR, first.get_device())
        return self.variants.for_call(values, ON_GPU, target, lambda code: self.time(code, values, first, max_units))

    def target_for(self, tensor: Any) -> str:
        """For the types and shapes of a call that is only traced, perhaps where there is no GPU."""
        with contextlib.suppress(RuntimeError):
            if tensor.device.type == "cuda":
                return target_of(VENDOR, tensor.device.index or 0)
        return host_place(host_setting())[1]

    def time(self, code: Code, values: Sequence[Any], first: Any, max_units: int) -> float | None:
        """The median of launches with cold caches, each on fresh copies of the tensors that the kernel writes."""
        with torch.cuda.device(first.device), torch.no_grad():
            if torch.cuda.is_current_stream_capturing():
                return None
            trial, flushed = list(values), first.new_empty(CACHE_BYTES, dtype=torch.uint8)
            for i in self.written:
                like = values[i]
                trial[i] = (
                    make(code.outputs[i], values, first)
                    if like is None
                    else like.new_empty_strided(like.shape, like.stride())
                )
            device, stream = first.get_device(), torch.cuda.current_stream().cuda_stream
            events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(REPEATS)]
            workspace = None
            for start, stop in events:
                for i in self.written:
                    if values[i] is not None:
                        trial[i].copy_(values[i])
                flushed.zero_()
                start.record()
                if (status := launch(code.address, device, stream, max_units, workspace, *trial)) > 0:
                    workspace = first.new_empty(status, dtype=torch.uint8)
                    status = launch(code.address, device, stream, max_units, workspace, *trial)
                if status:
                    return None
                stop.record()
            stop.synchronize()
            return float(statistics.median(start.elapsed_time(stop) for start, stop in events)) / 1000
