"""On sm_100a a second consumer takes half of a 256-row tile, or the next iteration, if they are independent."""

from pathlib import Path

import pytest

from harness import ROOT, heddle

HERE = Path(__file__).parent
ATTENTION = ROOT / "test/accept/programs/attention.tile"
HEADS = "B=1 H=2 G=1 S=600 scale=0.09"

# A file, its flags and sizes, and why it has one consumer.
CASES = [
    (ATTENTION, "-DBQ=256 --aligned", HEADS, ""),
    (ATTENTION, "-DBQ=256 -DCAUSAL=true --aligned", HEADS, ""),
    (ATTENTION, "-DBQ=256 -DD=36 -DBK=48", "B=1 H=1 G=1 S=300 scale=0.09", ""),
    (HERE / "attentions.tile", "-k windowed -DBQ=256", "H=1 S=520 window=200", ""),
    (HERE / "attentions.tile", "-k ragged -DBQ=256", "B=2 L=300 H=1", ""),
    (HERE / "attentions.tile", "-k capped -DBQ=256", "H=1 S=300", ""),
    (HERE / "attentions.tile", "-k biased -DBQ=256", "H=1 S=260 T=200", ""),
    (HERE / "attentions.tile", "-k prescaled -DBQ=256", "H=1 S=300", ""),
    (HERE / "halves.tile", "-k two_results", "M=300 N=200", ""),
    (HERE / "halves.tile", "-k two_results", "M=100 N=0", ""),
    (HERE / "halves.tile", "-k nested", "M=300 N=200", ""),
    (HERE / "halves.tile", "-k reworked", "T=50 M=300 N=200", ""),
    (HERE / "halves.tile", "-k nearest", "M=300 N=200", ""),
    (HERE / "halves.tile", "-k across_rows", "M=300 N=200", "its rows depend on each other"),
    (HERE / "halves.tile", "-k in_place", "M=300 N=200", "touches a written tensor in two places"),
    (HERE / "halves.tile", "-k two_results -DD=256", "M=130 N=72", "columns of tensor memory"),
]


@pytest.mark.parametrize(("file", "flags", "sizes", "why"), CASES, ids=[f"{c[1]} {c[2]}" for c in CASES])
def test_halves(file, flags, sizes, why):
    words = [file, "-t", "sm_100a", *flags.split(), "--no-search", "--placement=consumers=halves,warps=4"]
    told = heddle("explain", "--no-assemble", *words, "--print-after=search")
    assert ("consumer 2" in told.stdout) == (not why) and why in told.stderr, told
    heddle("check", *words, "--seeds=1", *sizes.split())


@pytest.mark.parametrize(
    ("file", "flags", "sizes"),
    [
        (ATTENTION, "--aligned", HEADS),  # An odd count leaves the last iteration with no neighbour.
        (ATTENTION, "-DD=64 -DBK=48", "B=2 H=1 G=1 S=200 scale=0.09"),
        (HERE / "attentions.tile", "-k biased", "H=1 S=260 T=200"),
        (HERE / "attentions.tile", "-k capped", "H=1 S=100"),
    ],
)
def test_neighbouring_iterations(file, flags, sizes):
    words = [file, "-t", "sm_100a", *flags.split(), "--no-search", "--placement=consumers=iterations,warps=4"]
    assert "consumer 2" in heddle("explain", "--no-assemble", *words).stdout
    heddle("check", *words, "--seeds=1", *sizes.split())


@pytest.mark.parametrize("constants", ["", "-DBQ=256", "-DBQ=256 -DCAUSAL=true"])
def test_attention_keeps_two_query_tiles_in_tensor_memory(constants):
    told = heddle("explain", ATTENTION, "-t", "sm_100a", "--aligned", "-Werror", *constants.split()).stdout
    assert told.count("1 slot of 128 columns") == 4 and told.count("2 slots of 32 KiB") == 2
    assert "writes to operand 2" in told and "no fast path was given up" in told


def test_24_warps_leave_each_load_from_tensor_memory_its_registers(folder):
    flags = [ROOT / "samples/attention.tile", "-t", "sm_100a", "-DD=64", "-DCAUSAL=false"]
    flags.append("--placement=consumers=iterations,warps=8")
    assert "{warps = 24" in heddle(*flags, "--emit=schedule").stdout
    heddle(*flags, "-o", "k.cubin")
    heddle("check", *flags, "--seeds=1", "H=1", "S=300", "scale=0.1")
