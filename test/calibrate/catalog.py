"""Every peer, by its name: TARGET/NAME."""

from .amd_cases import amd_cases
from .cases import nvidia_cases
from .scaled_cases import scaled_cases

PEER_CASES = {str(case): case for case in nvidia_cases() + amd_cases() + scaled_cases()}
