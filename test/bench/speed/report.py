"""The tables of estimates, in microseconds."""

from statistics import geometric_mean

from tables import table

from .estimates import Contest, Estimate


def best(estimates: list[Estimate]) -> Estimate | None:
    return min((each for each in estimates if not each.failure), key=lambda each: each.seconds, default=None)


def floor(contest: Contest) -> float:
    """Padding and scratch raise a kernel's own floor, so the lowest is the workload's."""
    everyone = [contest.heddle], contest.triton, contest.cutlass
    return min((winner.floor_seconds for winner in map(best, everyone) if winner), default=0)


def speedup(contest: Contest) -> float | None:
    """Of Heddle over the best rival."""
    rival = best(contest.triton + contest.cutlass)
    return rival.seconds / contest.heddle.seconds if rival and not contest.heddle.failure else None


def microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.{int(seconds < 1e-4)}f}"


def time_of(estimates: list[Estimate]) -> str:
    winner = best(estimates)
    return microseconds(winner.seconds) if winner else "fails" * bool(estimates)


def cells(contest: Contest) -> list[str]:
    triton, ratio = best(contest.triton), speedup(contest)
    return [
        contest.workload.name,
        microseconds(floor(contest)),
        time_of([contest.heddle]),
        time_of(contest.triton),
        time_of(contest.cutlass),
        "" if ratio is None else f"{ratio:.2f}" if round(ratio, 2) >= 1 else f"**{ratio:.2f}**",
        contest.heddle.limit,
        triton.label if triton else "",
    ]


def summary(target: str, contests: list[Contest]) -> list[str]:
    ratios = [ratio for contest in contests if (ratio := speedup(contest))]
    shares = [floor(each) / each.heddle.seconds for each in contests if not each.heddle.failure]
    means = [f"{geometric_mean(values):.2f}" if values else "" for values in (ratios, shares)]
    return [target, f"{sum(round(ratio, 2) >= 1 for ratio in ratios)} of {len(ratios)}", *means]


def speed_tables(contests: list[Contest]) -> dict[str, str]:
    by_target = {one.target: [each for each in contests if each.target == one.target] for one in contests}
    heads = ["floor", "Heddle", "Triton", "CUTLASS", "speed-up", "what binds Heddle", "Triton's best"]
    tables = {
        f"speed {target}": table([f"{target}, µs", *heads], map(cells, rows)) for target, rows in by_target.items()
    }
    heads = ["target", "no slower than the best peer", "speed-up, geometric mean", "share of the floor"]
    return tables | {"speed": table(heads, (summary(*item) for item in by_target.items()))}


def failures_in(contest: Contest) -> list[str]:
    """A point of Triton's grid may drop out, but not every point."""
    failed = [each for each in [contest.heddle, *contest.cutlass] if each.failure]
    failed += [] if best(contest.triton) else contest.triton
    return [f"{contest.workload.name} on {contest.target} {each.label}: {each.failure}" for each in failed]


def details(contest: Contest) -> str:
    """Every point of the grid."""
    return "".join(
        f"  Triton {each.label}: {each.failure.strip().splitlines()[0] if each.failure else microseconds(each.seconds)}"
        f" {each.limit}\n"
        for each in contest.triton
    )
