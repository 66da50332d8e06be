# The benchmarks. ONLY picks kernels and targets, as in `make bench-quick ONLY="gemm causal sm_90a"`.

.PHONY: bench bench-quick
bench: all peers ## Measure compile time and machine code beside Triton's and CUTLASS's
	$(WITH_PEERS) $(PYTHON) -m bench $(ONLY)

bench-quick: all peers ## The same for tuning: the peers are not timed, and each hot loop's opcodes are listed
	$(WITH_PEERS) $(PYTHON) -m bench --quick $(ONLY)
