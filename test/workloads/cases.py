"""Kernels as users write them, unlike the acceptance programs, each with NumPy's answer at a few small sizes."""

from workloads import algorithms, models, quantized

PROGRAMS = models.CASES.folder
CASES = [*models.CASES, *algorithms.CASES, *quantized.CASES]
