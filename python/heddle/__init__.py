"""Compiles tile programs, and calls their kernels on PyTorch's tensors or other arrays.

kernels = heddle.load("gemm.tile", BK=32)
C = kernels.gemm(A, B)
"""

from ._kernel import Kernel
from ._library import CompileError, CompileWarning, version
from ._program import Kernels, compile, load

__all__ = ["CompileError", "CompileWarning", "Kernel", "Kernels", "compile", "load"]
__version__ = version()
