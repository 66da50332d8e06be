"""What a row of the table is made of. Nothing here imports Triton, or knows of the emulator."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from calibrate.driver import Driver, Launch
from calibrate.launch import triton_launch
from calibrate.problems import Array, Problem, blank
from peers.specs import Config, TritonSpec, descriptor


@dataclass(frozen=True)
class Tensor:
    element: str  # by Triton's name
    shape: tuple[int, ...]
    values: Callable[[], Array] | None = field(default=None, repr=False)  # if they steer a branch or an address


def tensors(element: str, names: str, *shape: int) -> dict[str, Tensor]:
    return dict.fromkeys(names.split(), Tensor(element, shape))


@dataclass(frozen=True)
class Box:
    """A tensor descriptor over a tensor's rows, however many axes count them."""

    tensor: str
    rows: int
    columns: int


class Count(int):
    """A size that a kernel is not specialized on, so that one build serves all."""


@dataclass(frozen=True)
class Step:
    """One launch of a Triton kernel."""

    kernel: str  # "module.function", within peers
    grid: tuple[int, ...]
    arguments: list[str | Box | int | float]  # A string names a tensor.
    config: Config

    def spec(self, target: str, known: dict[str, Tensor]) -> TritonSpec:
        """With the hints that Triton's JIT would infer."""

        def kind(argument: str | Box | float) -> str:
            if isinstance(argument, Box):
                return descriptor(known[argument.tensor].element, argument.rows, argument.columns)
            if isinstance(argument, str):
                return f"*{known[argument].element}:16"
            if isinstance(argument, float):
                return "fp32"
            return "i32" if isinstance(argument, Count) or argument % 16 else "i32:16"

        return TritonSpec(self.kernel, target, list(map(kind, self.arguments)), self.config)

    def launch(self, driver: Driver, target: str, known: dict[str, Tensor], addresses: dict[str, int]) -> Launch:
        arguments: list[Any] = []
        values: list[Any] = []
        for argument in self.arguments:
            if isinstance(argument, int | float):
                arguments.append(argument)
                values.append(argument)
                continue
            name = argument.tensor if isinstance(argument, Box) else argument
            whole = blank(known[name].element, *known[name].shape)
            arguments.append(replace(whole, want=whole.want.reshape(-1, known[name].shape[-1])))
            values.append(addresses[name])
        return triton_launch(driver, self.spec(target, known), Problem(arguments, self.grid), values)


@dataclass(frozen=True)
class Candidate:
    """One point of Triton's tuning grid."""

    label: str
    steps: list[Step]
    extra: dict[str, Tensor] = field(default_factory=dict)  # its tensors that Heddle's program does not have


@dataclass(frozen=True)
class Workload:
    name: str  # the program's, then what tells its rows apart, after a dash
    source: str  # from the project's root
    sizes: dict[str, float]  # and scalars
    tensors: dict[str, Tensor]  # by the names of the program's parameters
    candidates: Callable[[str], Iterable[Candidate]]  # for a target
    constants: dict[str, object] = field(default_factory=dict)
    kernel: str | None = None  # if the source has several
    placement: str = ""  # choices to fix, as hints would

    @property
    def family(self) -> str:
        return self.name.partition("-")[0]

    def options(self, target: str) -> list[str]:
        defines = [f"-D{name}={value}" for name, value in self.constants.items()]
        kernel = ["-k", self.kernel] if self.kernel else []
        placement = ["--placement", self.placement] if self.placement else []
        return ["-t", target, "--aligned", *defines, *kernel, *placement]
