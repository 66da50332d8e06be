"""The tables, in Markdown. A figure that misses its target is set in bold and listed."""

import math
from statistics import geometric_mean

from tables import table

from .machine_code import Loop, kind_of
from .measure import Build, Row, is_amd
from .process import Cost
from .scaling import Growth

LOOP_RATIO, CONFLICTS, SECTORS = 1.1, 0.02, 1.05
TRITON_SPEEDUP, CUTLASS_SPEEDUP, OWN_SHARE, MEGABYTES, GROWTH = 3, 50, 0.1, 300, 15


def unrolling(ours: Loop, theirs: Loop) -> float:
    """How many of their trips one of ours does, where both use the same matrix instruction."""
    first = [next(op for op in loop.opcodes if kind_of(op) == "matrix").split(".")[:2] for loop in (ours, theirs)]
    return ours.count("matrix") / theirs.count("matrix") if first[0] == first[1] else 1


def cost_of_peer(row: Row, name: str) -> Cost | None:
    return next((peer.cost for peer in row.peers if peer.name.startswith(name)), None)


def seconds(cost: Cost | None) -> str:
    return f"{cost.wall_seconds:.2f}, {cost.cpu_seconds:.2f}" if cost else ""


class Report:
    def __init__(self, rows: list[Row], growth: list[Growth]) -> None:
        self.misses: list[str] = []
        products = [row for row in rows if not row.workload.streams]
        self.tables = {
            "loops": self.loops(products),
            "streaming": self.streaming([row for row in rows if row.workload.streams]),
            "compile": self.compile_times(rows),
            "speedup": self.speedups(products),
            "growth": self.growth(growth),
        }

    def judged(self, text: str, met: bool, what: str) -> str:
        if not met:
            self.misses.append(f"{what}: {text}")
        return text if met else f"**{text}**"

    def loop_cells(self, row: Row) -> list[str]:
        where, code = f"{row.workload.name} on {row.target}", row.heddle.code
        rivals = [(loop, peer) for peer in row.peers if (loop := peer.code.hot_loop())]
        theirs, peer = min(rivals, key=lambda rival: len(rival[0]) / unrolling(rival[0], rivals[0][0]))
        ours = code.hot_loop()
        ratio = len(ours) / unrolling(ours, theirs) / len(theirs) if ours else float("inf")
        spills = ours.count("spill") if ours else code.spills
        return [
            str(ours) if ours else "no products",
            f"{theirs} {peer.name}",
            self.judged(f"{ratio:.2f}", ratio <= LOOP_RATIO, f"{where}, hot loop"),
            f"{code.registers}, {peer.code.registers}",
            self.judged(" ".join([str(spills), *row.notes]), not spills and not row.notes, f"{where}, spills"),
            self.traffic(row, peer, "conflicts", CONFLICTS),
        ]

    def traffic(self, row: Row, peer: Build, what: str, limit: float) -> str:
        ours, theirs = (getattr(build.traffic, what, math.nan) for build in (row.heddle, peer))
        cell = self.judged(f"{ours:.3f}", ours <= limit, f"{row.workload.name} on {row.target}, {what}")
        return f"{cell}, {theirs:.3f}"

    def loops(self, rows: list[Row]) -> str:
        heads = ["kernel", "target", "Heddle", "best peer", "ratio", "registers", "spills", "conflicts"]
        return table(heads, ([row.workload.name, row.target, *self.loop_cells(row)] for row in rows))

    def streaming(self, rows: list[Row]) -> str:
        return table(
            ["kernel", "target", "sectors", "conflicts", "registers", "spills"],
            (
                [
                    row.workload.name,
                    row.target,
                    self.traffic(row, row.peers[0], "sectors", SECTORS),
                    self.traffic(row, row.peers[0], "conflicts", 1),
                    f"{row.heddle.code.registers}, {row.peers[0].code.registers}",
                    f"{row.heddle.code.spills}, {row.peers[0].code.spills}",
                ]
                for row in rows
            ),
        )

    def compile_cells(self, row: Row) -> list[str]:
        ours, triton = row.heddle.cost, cost_of_peer(row, "Triton")
        assert ours
        where = f"{row.workload.name} on {row.target}, memory"
        memory = self.judged(f"{ours.peak_megabytes:.0f}", ours.peak_megabytes < MEGABYTES, where)
        return [
            seconds(ours),
            f"{row.own_passes.cpu_seconds:.3f}",
            "" if is_amd(row.target) else f"{row.assembly.cpu_seconds:.2f}",
            seconds(triton),
            memory + (f", {triton.peak_megabytes:.0f}" if triton else ""),
        ]

    def compile_times(self, rows: list[Row]) -> str:
        heads = ["kernel", "target", "Heddle", "before LLVM", "before ptxas", "Triton", "peak MB"]
        return table(heads, ([row.workload.name, row.target, *self.compile_cells(row)] for row in rows))

    def speedups(self, rows: list[Row]) -> str:
        lines = []
        for name, amd, goal in [
            ("Triton", False, TRITON_SPEEDUP),
            ("Triton", True, TRITON_SPEEDUP),
            ("CUTLASS", False, CUTLASS_SPEEDUP),
        ]:
            pairs = [
                (theirs, row.heddle.cost)
                for row in rows
                if is_amd(row.target) == amd and (theirs := cost_of_peer(row, name)) and row.heddle.cost
            ]
            if not pairs:
                continue
            what = f"times as fast as {name}, to a {'code object' if amd else 'cubin'}"
            if name == "CUTLASS":
                what += f" ({pairs[0][0].cpu_seconds:.1f} s, {pairs[0][0].peak_megabytes:.0f} MB)"
            wall = geometric_mean(theirs.wall_seconds / ours.wall_seconds for theirs, ours in pairs)
            cpu = geometric_mean(theirs.cpu_seconds / ours.cpu_seconds for theirs, ours in pairs)
            lines.append([what, f"at least {goal}", *(self.judged(f"{x:.1f}", x >= goal, what) for x in (wall, cpu))])
        if shares := [row.own_passes.cpu_seconds / row.heddle.cost.cpu_seconds for row in rows if row.heddle.cost]:
            what, share = "share of Heddle's time that passes before LLVM", geometric_mean(shares)
            lines.append([what, f"under {OWN_SHARE}", "", self.judged(f"{share:.3f}", share < OWN_SHARE, what)])
        return table(["GEMM and attention, geometric mean", "target", "wall", "CPU"], lines)

    def growth(self, found: list[Growth]) -> str:
        lines = []
        for one in found:
            what = f"{one.count} to {10 * one.count} {one.name}"
            time, memory = (
                one.large.cpu_seconds / one.small.cpu_seconds,
                one.large.peak_megabytes / one.small.peak_megabytes,
            )
            ratios = [self.judged(f"{x:.1f}", x <= GROWTH, f"{what} on {one.output}") for x in (time, memory)]
            lines.append([what, one.output, f"{one.small.cpu_seconds:.2f} to {one.large.cpu_seconds:.2f}", *ratios])
        return table(["program", "target", "CPU seconds", "times the time", "times the memory"], lines)
