"""Runs one case on the GPU and compares it with NumPy: python -m bench.gpu.check TARGET INDEX"""

import sys

from accept.cases import CASES as PROGRAMS
from samples.cases import CASES as SAMPLES

CASES = [*SAMPLES, *PROGRAMS]

if __name__ == "__main__":
    sys.exit(CASES[int(sys.argv[2])].fault("gpu", sys.argv[1], "auto", 0, False))
