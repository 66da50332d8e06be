"""Random views between a tensor and its subscripts."""

from generator.program import MOST_AXES, Axes, Tensor
from generator.scope import Maker

Part = tuple[str, str]  # a dimension, and the subscript along it


def rearranged(m: Maker, t: str, dimensions: list[str]) -> tuple[Tensor, str]:
    """A new input, and a view of it with these dimensions. In memory they have another order, and some are merged."""
    groups: list[list[int]] = []
    for i in m.rng.sample(range(len(dimensions)), len(dimensions)) if m.chance(0.5) else range(len(dimensions)):
        if groups and len(groups[-1]) == 1 and m.chance(0.5):
            groups[-1].append(i)
        else:
            groups.append([i])
    stored = []
    for group in groups:
        stored.append(dimensions[group[0]] if len(group) == 1 else m.product_size(*(dimensions[i] for i in group)))
    tensor = m.tensor(t, stored)
    left = " ".join(f"({' '.join(f'a{i}' for i in group)})" for group in groups)
    right = " ".join(f"a{i}" for i in range(len(dimensions)))
    sizes = "".join(f", a{i} = {dimensions[i]}" for group in groups if len(group) > 1 for i in group)
    return tensor, f'rearrange({tensor.name}, "{left} -> {right}"{sizes})'


def aliased(m: Maker, tensor: Tensor) -> str:
    """The same elements under the same subscripts, which the compiler takes for other dimensions."""
    rank = len(tensor.dimensions)
    if tensor.strided or not 1 < rank < MOST_AXES or not m.oddity(0.1):
        return tensor.name
    if any(each in m.program.constants and not m.program.sizes[each] for each in tensor.dimensions[:2]):
        return tensor.name  # A size that is the constant 0 is refused.
    flat = f'rearrange({tensor.name}, "a b ... -> (a b) ...")'
    return f'rearrange({flat}, "(a b) ... -> a b ...", a = {tensor.dimensions[0]}, b = {tensor.dimensions[1]})'


def subscripted(m: Maker, tensor: str, parts: list[Part], axes: Axes) -> str:
    """An access, at times through `.at`. That moves no element, but may leave out those near an edge."""
    if not parts or not m.chance(0.12):
        return f"{tensor}[{', '.join(':' if each == f'(0..{size})' else each for size, each in parts)}]"
    taken: list[str] = []
    rest: list[str] = []
    for size, subscript in parts:
        is_scalar = not any(axis.subscript in subscript for axis in axes)
        if is_scalar and (rest or len(taken) < len(parts) - 1) and m.chance(0.7):
            taken.append(subscript)
        elif is_scalar or m.chance(0.4):
            taken.append(":")
            rest.append(subscript)
        else:
            lo = m.pick({"0": 2, "16": 2, "3": 1, "table": 1})
            lo = f"{m.table('1', -1, 1)}[0] * 8" if lo == "table" else lo
            taken.append(f"{lo}..{m.pick({size: 2, f'{size} - 1': 1, f'{size} + 5': 1})}")
            rest.append(subscript if lo == "0" else f"({subscript}) - {lo}")
    return f"{tensor}.at[{', '.join(taken)}][{', '.join(rest)}]"
