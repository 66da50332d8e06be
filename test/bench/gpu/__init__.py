"""What `make gpu-bundle` packs: checks and timings for a machine that has a GPU. The script `run` starts it."""
