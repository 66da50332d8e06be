"""Random subscripts, loads and places to store. No two iterations of a grid touch what one of them writes."""

from generator.exact import spread
from generator.narrow import NIBBLES
from generator.program import MOST_AXES, Axes, Axis, Expr, Tensor
from generator.scope import Maker, Scope
from generator.views import aliased, rearranged, subscripted

SLOTS = 3  # the dimension for a scalar subscript


def integer(m: Maker, scope: Scope) -> str:
    """An i32 scalar that is seldom outside 0..SLOTS."""
    if not scope.integers or m.chance(0.15):
        return str(m.rng.randrange(SLOTS))
    name = m.rng.choice(scope.integers[-3:])
    if m.chance(0.25):
        return f"{m.table('8', -m.chance(0.3), SLOTS - 1)}[{name} & 7]"
    return m.pick({name: 1, f"({name} % {SLOTS})": 3, f"(({name} + 1) % {SLOTS})": 2, f"({name} & 1)": 1})


def dimension_for(m: Maker, axis: Axis, rank: int) -> str:
    if rank > 3 and not axis.span:  # Sizes are multiples of 16, and so many would not fit in memory.
        return str(axis.width)
    if axis.size and m.chance(0.8):
        return axis.size
    if not axis.span and m.chance(0.8) and (axis.width % 16 == 0 or not m.aligned):
        return str(axis.width)
    return m.size(m.reach(axis) * 3 // 2)


def moved(m: Maker, scope: Scope, axis: Axis) -> str:
    if not m.oddity(0.15):
        return axis.subscript
    return axis.subscript + m.pick(
        {" + 1": 1, " - 3": 1, " + 16": 1, f" + {integer(m, scope)} * {m.pick({1: 1, 16: 2})}": 3}
    )


def scattered(m: Maker, axis: Axis, distinct: bool) -> str:
    index, reach = f"index({axis.subscript})", m.reach(axis)
    if distinct or m.chance(0.3):
        return m.rng.choice([f"{reach - 1} - {index}", f"{index} ^ 5", f"{index} * 2 - 1"])
    return f"{m.table(str(reach), -1, reach)}[{axis.subscript}]"


def new_input(m: Maker, scope: Scope, axes: Axes, t: str, gather: bool = False) -> Expr:
    """A load from a new tensor, which may be the other way round in memory."""
    order = tuple(m.rng.sample(axes, len(axes))) if m.chance(0.6) else axes
    parts = [(dimension_for(m, axis, len(axes)), moved(m, scope, axis)) for axis in order]
    if gather and 0 < len(axes) < MOST_AXES:
        at = 0 if m.chance(0.8) else len(axes) - 1
        index, pages = f"index({order[at].subscript})", str(m.reach(order[at]) // 8 + 1)
        paged = [(str(SLOTS), f"{m.table(pages, 0, SLOTS - 1)}[{index} / 8]"), ("8", f"{index} % 8")]
        parts[at : at + 1] = paged if m.chance(0.3) else [(parts[at][0], scattered(m, order[at], False))]
    if not axes or (len(parts) < MOST_AXES and m.chance(0.3)):
        parts.insert(m.rng.randrange(max(len(parts), 1)), (str(SLOTS), integer(m, scope)))
    for _ in range(m.rng.randint(0, MOST_AXES - len(parts)) if m.chance(0.04) else 0):
        parts.insert(m.rng.randrange(len(parts)), m.pick({("1", "0"): 2, ("2", f"{integer(m, scope)} & 1"): 1}))
    dimensions = [dimension for dimension, _ in parts]
    if t in NIBBLES:
        last = int(m.program.sizes.get(dimensions[-1], dimensions[-1]))
        tensor = m.tensor(t, [*dimensions[:-1], str(last + 1) if last % 2 else dimensions[-1]])
        return spread(Expr(f"{tensor.name}[{', '.join(each for _, each in parts)}]", t, order, tensor.bound), axes)
    if m.chance(0.1) and all(int(m.program.sizes.get(each, each)) for each in dimensions):
        tensor, view = rearranged(m, t, dimensions)
    else:
        view = (tensor := m.tensor(t, dimensions)).name
    return spread(Expr(subscripted(m, view, parts, axes), t, order, tensor.bound), axes)


def new_output(m: Maker, scope: Scope, axes: Axes, t: str, access: str) -> Tensor:
    """A tensor with room for a tile of these axes from each iteration of the grid."""
    spans = [each.axis for each in scope.ranges]
    parts: list[tuple[str, Axis | str | None]] = [(str(r.count), r.ordinal) for r in scope.ranges if r.axis not in axes]
    if m.chance(0.6 if scope.depth > 1 or access == "inout" else 0.1):
        parts.append((str(SLOTS), None))
    for axis in axes[::-1] if m.chance(0.15) else axes:
        parts.append((dimension_for(m, axis, len(axes)), axis if axis in spans else None))
    tensor = m.tensor(t, [dimension for dimension, _ in parts], access)
    tensor.owners = [owner for _, owner in parts]
    return tensor


def fits(tensor: Tensor, axes: Axes) -> bool:
    owned = [owner for owner in tensor.owners if isinstance(owner, Axis)]
    return set(owned) <= set(axes) and len(axes) - len(owned) <= tensor.owners.count(None)


def place(m: Maker, scope: Scope, tensor: Tensor, axes: Axes, distinct: bool) -> Expr:
    """The iteration's own part of a tensor that `fits`, with these axes in some order."""
    loose = [axis for axis in axes if axis not in tensor.owners]
    scalars, gather = tensor.owners.count(None) - len(loose), m.chance(0.15)
    subscripts, order = [], []
    for owner in tensor.owners:
        if isinstance(owner, str):
            subscripts.append(owner)
        elif owner:
            order.append(owner)
            subscripts.append(owner.subscript)
        elif scalars:
            scalars -= 1
            subscripts.append(integer(m, scope))
        else:
            order.append(loose.pop(0))
            subscripts.append(scattered(m, order[-1], distinct) if gather else moved(m, scope, order[-1]))
            gather = False
    parts = list(zip(tensor.dimensions, subscripts, strict=True))
    return Expr(subscripted(m, aliased(m, tensor), parts, axes), tensor.type, tuple(order), tensor.bound)


def load(m: Maker, scope: Scope, axes: Axes, t: str) -> Expr:
    """A tile with these axes: of type `t` from a new input, or of any type from what the kernel has stored."""
    stored = [tensor for tensor in scope.tensors if fits(tensor, axes)]
    if stored and m.chance(0.5):
        return spread(place(m, scope, m.rng.choice(stored), axes, False), axes)
    return new_input(m, scope, axes, t, gather=m.oddity(0.12))
