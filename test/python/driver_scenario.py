"""The package on a GPU's driver, for which the emulator stands in, with no PyTorch. It has two devices."""

from pathlib import Path

import numpy as np

import heddle
from driver import TARGETS, OnDevice, download, get, use

kernels = heddle.load(Path(__file__).with_name("kernels.tile"))
for device in range(len(TARGETS)):
    for count in 70, 300, 70:
        use(device)
        X = OnDevice(x := np.arange(count, dtype=np.int32))
        use(0)
        made = kernels.spread(X)
        assert get("cuCtxGetDevice", "hipGetDevice") == 0
        use(device)
        backwards, evens = map(download, made)
        assert np.array_equal(backwards, x[::-1]) and np.array_equal(evens[:-1:2], x) and not evens[1::2].any()
