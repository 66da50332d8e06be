"""The benchmarks that need no GPU (`make bench`), and the bundle that runs on one (`make gpu-bundle`)."""
