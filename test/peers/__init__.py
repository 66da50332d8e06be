"""Kernels that Triton and CUTLASS compile, for the emulator's calibration and the benchmarks."""
