"""Gradients: those that the user gives, and the error that stands in for all others."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch._subclasses.fake_tensor import is_fake

if TYPE_CHECKING:
    from ._kernel import Kernel

Function: Any = torch.autograd.Function


def no_gradient(kernel: str) -> str:
    return f"the kernel {kernel} has no gradient here; {kernel}.with_backward(f) gives it one for backward passes"


def refuse(gradient: Any, kernel: str) -> Any:
    raise RuntimeError(no_gradient(kernel))


# torch.compile traces a backward pass that may never run, so there the error is an op of that graph.
LIBRARY = torch.library.Library("heddle", "FRAGMENT")
LIBRARY.define("no_gradient(Tensor gradient, str kernel) -> Tensor")
LIBRARY.impl("no_gradient", refuse, "CompositeExplicitAutograd")
torch.library.register_fake("heddle::no_gradient", lambda gradient, _: gradient.new_empty(()), lib=LIBRARY)


class NoGradient(Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, written: Any, kernel: str, *sources: Any) -> Any:
        context.mark_dirty(written)
        context.kernel = kernel
        context.forms = [(each.shape, each.dtype) for each in (written, *sources)]
        return written

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        error = (torch.ops.heddle.no_gradient if is_fake(gradient) else refuse)(gradient, context.kernel)
        own, *others = (error.to(dtype).expand(shape) for shape, dtype in context.forms)
        return own, None, *others


def forbid_gradients(kernel: str, written: Sequence[Any], sources: Sequence[Any]) -> None:
    for tensor in written if sources else ():
        if tensor.is_floating_point():
            NoGradient.apply(tensor, kernel, *[each for each in sources if each is not tensor])


def differentiable(kernel: "Kernel", backward_of: Callable[[Any, Any, Any], Any]) -> Callable[..., Any]:
    """Dynamo traces all that this defines, so it keeps to plain Python."""
    if not callable(backward_of):
        raise TypeError(f"with_backward takes a function, not {backward_of!r}")
    name, parameters, inputs, outs = kernel.__name__, kernel._parameters, kernel._inputs, kernel._outs
    keywords = tuple(kernel._keywords)
    written = tuple(i for i, each in enumerate(parameters) if each.access != "in")
    tensors = tuple(at for at, i in enumerate(inputs) if parameters[i].shape is not None)
    kernel._in_torch()

    class WithBackward(Function):  # type: ignore[misc]
        @staticmethod
        def forward(context: Any, *given: Any) -> Any:
            values = {i: value.clone() if i in written else value for i, value in zip(inputs, given)}
            made = kernel(**{keywords[i]: value for i, value in values.items()})
            values.update(zip(outs, made if isinstance(made, tuple) else (made,)))
            outputs = tuple([values[i] for i in written])
            context.scalars = [None if at in tensors else value for at, value in enumerate(given)]
            context.save_for_backward(*[given[at] for at in tensors], *outputs)
            return outputs

        @staticmethod
        def backward(context: Any, *gradients: Any) -> Any:
            saved, given = context.saved_tensors, list(context.scalars)
            for at, tensor in zip(tensors, saved):
                given[at] = tensor
            dense = tuple([None if each is None else each.contiguous() for each in gradients])
            found = backward_of(tuple(given), tuple(saved[len(tensors) :]), dense)
            found = tuple(found) if isinstance(found, (tuple, list)) else (found,)
            if len(found) != len(inputs):
                raise RuntimeError(f"the backward of {name} gave {len(found)} gradients for {len(inputs)} inputs")
            return found

    def function(*args: Any, **named: Any) -> Any:
        values = kernel._bind(args, named)
        for i in outs:
            if values[i] is not None:
                raise TypeError(f"a differentiable {name} makes {keywords[i]} itself, and takes only the inputs")
        outputs = WithBackward.apply(*[values[i] for i in inputs])
        return outputs[0] if len(outputs) == 1 else outputs

    WithBackward.__name__ = function.__name__ = name
    return function
