"""Products on sm_100a: every shape, type and flow of an accumulator is right, and lies in tensor memory."""

from pathlib import Path

import pytest

from harness import heddle

FILE = Path(__file__).parent / "tensor_memory.tile"
SIZES = "M=272 N=144 K=208"

# A kernel, its constants and sizes, and what `explain` must say.
CASES = [
    ("by_rows", "BN=256", "M=400 N=272 K=456", "2 slots of 256 columns|of both blocks|6 slots of 32 KiB"),
    ("by_columns", "BN=96", SIZES, "of both blocks"),
    ("by_columns", "BM=256", SIZES, "2 slots of 256 columns|of both blocks"),
    ("by_rows", "BM=256 BN=256", SIZES, "1 slot of 512 columns"),
    ("by_rows", "BN=64", SIZES, "to the cluster"),
    ("by_rows", "BM=64 BN=320 BK=16", "M=72 N=336 K=40", "1 slot of 320 columns"),
    ("by_rows", "BM=40 BN=24 BK=24 WARPS=4", "M=50 N=40 K=56", "2 slots of 32 columns"),
    ("by_rows", "BM=160 BN=80 WARPS=12", SIZES, "2 slots of 192 columns"),
    ("by_rows", "WARPS=16", SIZES, ""),
    ("by_rows", "T=f16 WARPS=4", SIZES, ""),
    ("by_rows", "T=i8 SUMS=i32", SIZES, ""),
    ("by_columns", "T=u8 SUMS=i32", SIZES, "of both blocks"),
    ("by_columns", "T=f8e4m3", SIZES, ""),
    ("by_rows", "T=f8e5m2 BM=64 BN=48", SIZES, ""),
    ("by_rows", "T=tf32 BK=32", SIZES, ""),
    ("computed", "", SIZES, "from tensor memory"),
    ("computed", "BM=64 BK=48", SIZES, "from tensor memory"),
    ("computed", "T=i8 SUMS=i32 BM=256 BN=32", SIZES, "from tensor memory"),
    ("computed", "T=tf32 BK=16 WARPS=4", SIZES, "from tensor memory"),
    ("winding", "", "M=384 N=128 K=256 first=100 second=256", "2 slots of 64 columns"),
    ("winding", "", "M=256 N=128 K=64 first=0 second=0", ""),
    ("running", "", "M=700 K=200", "reads from accumulator|writes to accumulator"),
    ("decaying", "", SIZES, "scales accumulator in place"),
    ("decaying", "BM=256 BN=80 WARPS=4", SIZES, "scales accumulator in place"),
    ("gated", "", "M=90 K=136", "scales accumulator 2 in place"),
    ("successive", "", "M=200 K=136", "2 slots of 256 columns|of both blocks"),
    ("two_readers", "", "M=300 K=520", "to matrix and matrix 2"),
    ("steered", "", "M=300", "from consumer to matrix"),
    ("wide", "BM=256", "M=600 N=272 K=72", "1 slot of 512 columns|of both blocks|stores C by TMA"),
    ("wide", "BM=192", "M=200 N=272 K=0", ""),
    ("two_units", "", "M=130", "1 slot of 64 columns"),
    ("relay", "", "M=130 K=104", ""),
    ("crowded", "", "M=130 K=72", "512 of 512 columns"),
    ("in_task", "", "M=600 K=136", "background, multiplies with tcgen05.mma|matrix multiplies with tcgen05.mma"),
]


def flags_of(kernel, constants):
    return [
        FILE,
        "-k",
        kernel,
        "-t",
        "sm_100a",
        "--aligned",
        "--no-search",
        *(f"-D{word}" for word in constants.split()),
    ]


@pytest.mark.parametrize(("kernel", "constants", "sizes", "phrases"), CASES, ids=[f"{c[0]} {c[1]}" for c in CASES])
def test_with_matrix_roles(kernel, constants, sizes, phrases):
    told = heddle("explain", "--no-assemble", *flags_of(kernel, constants)).stdout
    assert "mma.sync" not in told
    for phrase in ["multiplies with tcgen05.mma", *phrases.split("|")]:
        assert phrase in told, told
    heddle("check", *flags_of(kernel, constants), "--seeds=1", *sizes.split())


@pytest.mark.parametrize("schedule", ["static", "temporal"])
@pytest.mark.parametrize("kernel", ["computed", "winding", "running", "decaying", "two_readers"])
def test_in_one_role(kernel, schedule):
    sizes = next(case[2] for case in CASES if case[0] == kernel)
    heddle("check", *flags_of(kernel, ""), f"--schedule={schedule}", "--seeds=1", *sizes.split())


def test_what_does_not_fit_steps_down():
    flags = flags_of("overcrowded", "")
    told = heddle("explain", "--no-assemble", *flags).stdout
    lines = told.partition("in each trip")[0]
    assert lines.count("multiplies with tcgen05.mma") == 2 and lines.count("multiplies with mma.sync") == 1
    assert "products stay out of tensor memory: it needs" in told
    heddle("check", *flags, "--seeds=1", "M=70", "K=72")


@pytest.mark.parametrize("rows", [192, 256])
def test_accumulators_beyond_the_registers_do_not_spill(rows, tmp_path):
    heddle(*flags_of("wide", f"BM={rows}"), "-Werror", "-o", tmp_path / "wide.cubin")
