"""Published timings of other people's kernels, on which the emulator's clock is fitted and tested."""
