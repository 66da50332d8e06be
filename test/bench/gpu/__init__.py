"""What `make gpu-bundle` packs: checks and timings for a machine that has a GPU. docs/gpu.md is its manual."""
