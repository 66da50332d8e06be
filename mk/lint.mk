# Formatting, linting and type checks. FILES="a.c b.py" narrows any of them.

FILES ?= $(shell git ls-files --cached --others --exclude-standard -- . ':!test/golden' ':!test/fuzz/corpus')
C_FILES = $(wildcard $(filter %.c %.h %.cpp,$(FILES)))
PYTHON_FILES = $(wildcard $(filter %.py,$(FILES)))
# Programs that include a generated launcher cannot be checked on their own.
TIDY_FILES = $(filter src/%.c backend/%.c test/fuzz/%.c,$(C_FILES))
TYPED_FILES = $(foreach file,$(PYTHON_FILES),$(if $(filter test_% lit.%,$(notdir $(file))),,$(file)))

.PHONY: format lint lint-format lint-c lint-python
format: ## Format the C and Python sources
	@$(if $(C_FILES),$(LLVM_BIN)/clang-format -i $(C_FILES))
	@$(if $(PYTHON_FILES),$(PYTHON) -m ruff check -q --select I --fix $(PYTHON_FILES))
	@$(if $(PYTHON_FILES),$(PYTHON) -m ruff format -q $(PYTHON_FILES))

lint: lint-format lint-c lint-python ## Run clang-format, clang-tidy, ruff and mypy

lint-format:
	@$(if $(C_FILES),$(LLVM_BIN)/clang-format --dry-run -Werror $(C_FILES))

lint-c: generated
	@echo $(TIDY_FILES) | xargs -r -n 1 -P $(JOBS) sh -c \
	    '$(LLVM_BIN)/clang-tidy --quiet "$$@" -- $(ALL_CPPFLAGS) $(WARNINGS) -Wno-missing-field-initializers' clang-tidy

lint-python:
	@$(if $(PYTHON_FILES),$(PYTHON) -m ruff check -q $(PYTHON_FILES))
	@$(if $(strip $(TYPED_FILES)),$(PYTHON) -m mypy --no-error-summary $(TYPED_FILES))
