# The benchmarks. ONLY picks kernels and targets, as in `make bench-quick ONLY="gemm causal sm_90a"`.

.PHONY: bench bench-quick
bench: all peers ## Measure compile time and machine code beside Triton's and CUTLASS's
	$(WITH_PEERS) $(PYTHON) -m bench $(ONLY)

bench-quick: all peers ## The same for tuning: the peers are not timed, and each hot loop's opcodes are listed
	$(WITH_PEERS) $(PYTHON) -m bench --quick $(ONLY)

IDLE := $(BUILD)/idle

.PHONY: bench-launch
bench-launch: all ## Measure the host's time for a launch, against a driver that does nothing
	@mkdir -p $(IDLE)
	$(BUILD)/heddle test/launcher/kernels.tile -k gemm -o $(IDLE)/kernels.c -o $(IDLE)/kernels.h
	$(CC) -O2 -shared -fPIC test/launcher/idle_driver.c -o $(IDLE)/libcuda.so.1
	$(CC) -O2 -I$(IDLE) test/launcher/overhead.c $(IDLE)/kernels.c -o $(IDLE)/overhead -ldl -lpthread
	LD_LIBRARY_PATH=$(IDLE) $(IDLE)/overhead
