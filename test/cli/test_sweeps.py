"""`bench`, on a driver that computes nothing and can be told to misbehave."""

from pathlib import Path

import pytest

from harness import EMULATOR, ROOT, execute, heddle

# Leaving Y as it was is the right answer only if FACTOR is 1. TRIPS slows the reference down.
SCALE = """const W = 256; const FACTOR = 1; const TRIPS = 1;
kernel scale(Y: inout f32[N]) {
    grid i in tiles(N, W) { var y = Y[i]; for a in 0..TRIPS { for b in 0..TRIPS { y = y * FACTOR; } } Y[i] = y; }
}"""


@pytest.fixture(scope="module")
def faulty_driver(tmp_path_factory):
    where = tmp_path_factory.mktemp("faulty")
    execute("cc", "-shared", "-fPIC", ROOT / "test/cli/faulty_driver.c", "-o", where / "libcuda.so.1")
    return {"LD_LIBRARY_PATH": str(where)}


@pytest.fixture
def bench(folder, faulty_driver):
    Path("scale.tile").write_text(SCALE)

    def run(*words, status=0):
        done = heddle("bench", "scale.tile", *words, "N=4096", status=status, env=faulty_driver)
        return [(line.split()[0], line.split()[-1]) for line in done.stdout.splitlines()[2:]], done.stderr

    return run


def test_bench_never_times_the_emulator(twice):
    done = heddle("bench", twice, "N=100", status=1, env={"LD_LIBRARY_PATH": str(EMULATOR)})
    assert "the driver is the emulator" in done.stderr and not done.stdout


def test_one_timing(bench):
    assert bench() == ([("1.00", "scale_fast")], "")


def test_a_sweep_survives_an_error_a_fault_and_a_hang_and_names_the_fastest(bench):
    """The driver's clock counts a microsecond for a launch, and two for one with an odd number of blocks."""
    rows, said = bench("--sweep", "W=4096,0,1400,896,2048", "--time-limit=1")
    assert rows == [
        ("2.00", "-DW=4096"),
        ("failed", "-DW=0"),
        ("failed", "-DW=1400"),
        ("failed", "-DW=896"),
        ("1.00", "-DW=2048"),
        ("fastest:", "-DW=2048"),
    ]
    assert "running scale_fast failed" in said and "the launch hung" in said


def test_a_wrong_answer_is_not_timed(bench):
    rows, said = bench("--sweep", "FACTOR=2,1")
    assert rows == [("wrong", "-DFACTOR=2"), ("1.00", "-DFACTOR=1"), ("fastest:", "-DFACTOR=1")]
    assert "elements of Y are wrong" in said
    assert bench("--sweep", "FACTOR=2", status=1)[0] == [("wrong", "-DFACTOR=2")]
    assert bench("--sweep", "FACTOR=2", "--no-check")[0][0] == ("1.00", "-DFACTOR=2")


def test_the_static_schedule_judges_where_the_reference_is_too_slow(bench):
    rows, said = bench("-DTRIPS=1000000", "--sweep", "W=1024,2048")
    assert rows == [("wrong", "-DW=1024"), ("1.00", "-DW=2048"), ("fastest:", "-DW=2048")]
    assert said.count("the reference is too slow") == 1
    assert "1 of the 4096 elements of Y differ from those that the static schedule gives" in said


@pytest.mark.parametrize(("words", "message"), [("W=1,,2", "an empty value"), ("W=1 --sweep W=2", "swept twice")])
def test_a_malformed_sweep(twice, words, message):
    assert message in heddle("bench", twice, "--sweep", *words.split(), "N=1", status=2).stderr
