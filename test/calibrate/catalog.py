"""Every peer, by its name: TARGET/NAME."""

from dataclasses import asdict

from peers.specs import OlderTritonSpec

from .amd_cases import amd_cases
from .cases import nvidia_cases
from .launch import Case
from .scaled_cases import scaled_cases

PEER_CASES = {str(case): case for case in nvidia_cases() + amd_cases() + scaled_cases()}

# These are built by the older Triton too. It counts its own waits for loads to LDS, exchanges lanes by ds_swizzle and
# row_shl, and multiplies on a pair of blocks as one.
OLDER = [
    "sm_100a/gemm_masked-bf16-nt-256x128x64-w4s3-pair",
    "sm_100a/gemm_masked-bf16-tn-256x128x64-w4s3-pair",
    "gfx942/reduce-fp32-64-4-0",
    "gfx950/gemm_ptr-BM=256-BN=128-num_stages=3",
    "gfx950/gather_to_lds-fp32-i32",
]


def built_by_older(case: Case) -> Case:
    return Case(f"older-{case.name}", OlderTritonSpec(**asdict(case.spec)), case.problem)


PEER_CASES |= {str(case): case for case in (built_by_older(PEER_CASES[name]) for name in OLDER)}
