# The benchmarks. ONLY picks parts, kernels and targets, as in `make bench-quick ONLY="speed decode sm_90a"`.

.PHONY: bench bench-quick bench-answers bench-hints bench-fusion bench-scaled
bench: all peers ## Set estimated speed, machine code and compile time beside Triton's and CUTLASS's
	$(WITH_PEERS) $(PYTHON) -m bench $(ONLY)

bench-quick: all peers ## The same for tuning: the peers' figures are reused, and details are listed
	$(WITH_PEERS) $(PYTHON) -m bench --quick $(ONLY)

bench-answers: all peers ## Check the answers of the Triton kernels that `make bench` estimates
	$(WITH_PEERS) $(PYTHON) -m bench.speed.answers $(ONLY)

bench-hints: all ## Set the scheduler's choices beside the best that a hint gives; ONLY="decode -t gfx950"
	$(WITH_PEERS) $(PYTHON) -m bench.speed.hints $(ONLY)

bench-fusion: all ## Set kernels of several grids beside separate launches; ONLY="llama sm_90a"
	$(WITH_PEERS) $(PYTHON) -m bench.fusion $(ONLY)

bench-scaled: all peers ## Set scaled products beside Triton's; ONLY="sm_100a MXFP4"
	$(WITH_PEERS) $(PYTHON) -m bench.speed.scaled $(ONLY)

IDLE := $(BUILD)/idle

.PHONY: bench-launch
bench-launch: python ## Measure the host's time for a launch, against a driver that does nothing
	@mkdir -p $(IDLE)
	$(BUILD)/heddle test/launcher/kernels.tile -k gemm -o $(IDLE)/kernels.c -o $(IDLE)/kernels.h
	$(CC) -O2 -shared -fPIC test/launcher/idle_driver.c -o $(IDLE)/libcuda.so.1
	$(CC) -O2 -I$(IDLE) test/launcher/overhead.c $(IDLE)/kernels.c -o $(IDLE)/overhead -ldl -lpthread
	LD_LIBRARY_PATH=$(IDLE) $(IDLE)/overhead
	LD_LIBRARY_PATH=$(IDLE) HEDDLE_ON=gpu HEDDLE_CACHE=$(IDLE) $(WITH_PACKAGE) $(TORCH_PYTHON) test/python/overhead.py
