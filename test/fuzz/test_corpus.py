"""Replays each fuzzer's corpus. It means most under `make sanitize`."""

from pathlib import Path

import pytest

from harness import BUILD, ROOT, execute

HERE = Path(__file__).parent
SOURCES = [*ROOT.glob("samples/*.tile"), *ROOT.glob("test/lit/front/*.tile")]


@pytest.mark.parametrize("fuzzer", sorted(path.stem for path in HERE.glob("*.c")))
def test_the_corpus_replays(fuzzer):
    inputs = sorted([*HERE.glob(f"corpus/{fuzzer}/*"), *(SOURCES if fuzzer == "source" else [])])
    assert str(inputs[-1]) in execute(BUILD / "replay" / fuzzer, *inputs)
