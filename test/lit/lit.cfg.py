"""lit's configuration: `heddle` is the one in $HEDDLE_BUILD, and FileCheck and `not` are LLVM's."""

import os
import subprocess
from pathlib import Path
from typing import Any

import lit.formats

config: Any = globals()["config"]  # lit supplies it

root = Path(__file__).resolve().parents[2]
build = (root / os.environ.get("HEDDLE_BUILD", "build")).resolve()
llvm = subprocess.check_output([os.environ.get("LLVM_CONFIG", "llvm-config-22"), "--bindir"], text=True).strip()

config.name = "heddle"
config.test_format = lit.formats.ShTest()
config.suffixes = [".tile", ".ir", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = str(root / "test/lit")
config.test_exec_root = str(build / "lit")
config.substitutions += [("%root", str(root)), ("%build", str(build))]
# Matches a file's CHECK lines against diagnostics on standard input, and allows no other error or warning.
config.substitutions += [("%diagnostics", "FileCheck --implicit-check-not=error: --implicit-check-not=warning:")]
config.environment["PATH"] = os.pathsep.join([str(build), llvm, os.environ["PATH"]])
config.environment["HEDDLE_VERIFY"] = "1"
for name in ("CUDA_HOME", "ASAN_OPTIONS", "UBSAN_OPTIONS"):
    if name in os.environ:
        config.environment[name] = os.environ[name]
