# The tests. ONLY narrows pytest's part, as in `make test ONLY="test/cli -k depfile"`.

SANITIZE_CFLAGS := -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all
# Those that reach all code through `heddle`. A program that opens a sanitized driver would need the same runtime.
SANITIZED_TESTS := test/cli test/accept test/fuzz

.PHONY: test sanitize golden
test: python ## Run the tests
	@$(WITH_BUILD) $(PYTHON) test/run.py -j $(JOBS) $(ONLY)

sanitize: ## Build with ASan and UBSan in a folder of its own, and run the compiler's tests there
	+@ASAN_OPTIONS=exitcode=70:allocator_may_return_null=1 UBSAN_OPTIONS=exitcode=70:print_stacktrace=1 \
	    $(MAKE) --no-print-directory BUILD=$(BUILD)/sanitize CFLAGS="$(SANITIZE_CFLAGS)" test \
	    ONLY="$(or $(ONLY),$(SANITIZED_TESTS))"

golden: all ## Rewrite the golden files, and the picture in the README
	$(WITH_BUILD) HEDDLE_REWRITE_GOLDEN=1 $(PYTHON) -m pytest -q -k golden
