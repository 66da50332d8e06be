"""The part of the calibration that CI runs. It needs the peers' packages, so `make test` does not collect it."""

import pytest

from .catalog import PEER_CASES
from .lapses import calibrate
from .mutate import CAUGHT, MISSED, UNEXPLAINED, verdicts
from .subjects import subjects

# One for each family of products and copies, in unlike orders and swizzles.
PEERS = [
    "sm_80/gemm_masked-bf16-nt-64x64x16-w4s3",
    "sm_89/gemm_masked-fp8e4nv-nt-128x64x64-w4s3",
    "sm_90a/gemm_persistent-fp16-tn-128x32x32-w4s2",
    "sm_90a/gemm_masked-fp32-nt-128x64x16-w4s3",
    "sm_90a/attn_ptr_causal-BM=64-BN=64-D=64-num_warps=4",
    "sm_90a/dependent",
    "sm_100a/gemm_persistent-fp16-nn-64x64x16-w4s3",
    "sm_100a/gemm_masked-bf16-nt-256x32x16-w4s3-pair",
    "sm_100a/scaled_gemm_tma-e2m1-e2m1-16-128x128x256-grouped",
    "sm_120a/scaled_gemm_ptr-e2m1-e2m1-32-64x32x128",
    "gfx942/gemm_masked-fp16-nn-64x64x32-w4s2",
    "gfx950/gemm_masked-fp16-nn-64x64x32-w4s2",
    "gfx950/scaled_gemm_ptr-e2m1-e4m3-32-64x64x128-16",
]


@pytest.mark.parametrize("name", PEERS)
def test_a_peer_gives_numpys_answer_with_no_alarm(name: str) -> None:
    assert calibrate(PEER_CASES[name]).outcome.failure is None


@pytest.mark.parametrize("pattern", ["peers/sm_80/gemm", "peers/gfx950/gemm_masked"])
def test_each_mutant_is_caught_or_harmless(pattern: str) -> None:
    (subject,) = subjects(pattern)
    results = list(verdicts(subject))
    assert [words for _, verdict, words in results if verdict == UNEXPLAINED] == []
    assert sum(verdict == MISSED for _, verdict, _ in results) <= 1
    assert {"drop wait", "drop barrier", "move"} <= {mutant.kind for mutant, verdict, _ in results if verdict == CAUGHT}
