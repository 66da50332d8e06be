# The tests. ONLY narrows pytest's part, as in `make test ONLY="test/cli -k depfile"`.

WITH_BUILD = HEDDLE_BUILD=$(abspath $(BUILD)) OPENBLAS_NUM_THREADS=1
SANITIZE_CFLAGS := -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all
# Those that reach all code through `heddle`. A program that opens a sanitized driver would need the same runtime.
SANITIZED_TESTS := test/cli test/accept test/fuzz

.PHONY: test sanitize golden demo
test: all ## Run the tests
	@$(WITH_BUILD) $(PYTHON) test/run.py -j $(JOBS) $(ONLY)

sanitize: ## Build with ASan and UBSan in a folder of its own, and run the compiler's tests there
	+@ASAN_OPTIONS=exitcode=70:allocator_may_return_null=1 UBSAN_OPTIONS=exitcode=70:print_stacktrace=1 \
	    $(MAKE) --no-print-directory BUILD=$(BUILD)/sanitize CFLAGS="$(SANITIZE_CFLAGS)" test \
	    ONLY="$(or $(ONLY),$(SANITIZED_TESTS))"

golden: all ## Rewrite the golden files, and the picture in the README
	$(WITH_BUILD) HEDDLE_REWRITE_GOLDEN=1 $(PYTHON) -m pytest -q -k golden

demo: all ## Compile a GEMM to a cubin, show its roles, and check it on the emulator
	$(BUILD)/heddle samples/gemm.tile -t sm_90a -o $(BUILD)/gemm.cubin
	$(BUILD)/heddle explain samples/gemm.tile
	$(BUILD)/heddle check samples/gemm.tile --on=emu M=200 N=264 K=320

IDLE := $(BUILD)/idle

.PHONY: bench-launch
bench-launch: all ## Measure the host's time for a launch, against a driver that does nothing
	@mkdir -p $(IDLE)
	$(BUILD)/heddle test/launcher/kernels.tile -k gemm -o $(IDLE)/kernels.c -o $(IDLE)/kernels.h
	$(CC) -O2 -shared -fPIC test/launcher/idle_driver.c -o $(IDLE)/libcuda.so.1
	$(CC) -O2 -I$(IDLE) test/launcher/overhead.c $(IDLE)/kernels.c -o $(IDLE)/overhead -ldl -lpthread
	LD_LIBRARY_PATH=$(IDLE) $(IDLE)/overhead
