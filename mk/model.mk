# A real language model through samples/llama, beside `transformers`. PyTorch is large and nothing else needs it, so it
# gets an environment of its own. MODEL_PYTHON may name a Python that already has test/llama/requirements.txt.

MODEL ?= HuggingFaceTB/SmolLM2-135M-Instruct
MODEL_VENV := $(abspath $(BUILD))/model
MODEL_PYTHON ?= $(MODEL_VENV)/bin/python

$(MODEL_VENV)/installed: samples/llama/requirements.txt test/llama/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --no-compile -r test/llama/requirements.txt
	touch $@

.PHONY: model
model: all $(if $(filter $(MODEL_VENV)/%,$(MODEL_PYTHON)),$(MODEL_VENV)/installed) ## Run a real model on the emulator, and compare its logits with those of transformers
	$(WITH_BUILD) PYTHONPATH=test $(MODEL_PYTHON) -m llama.compare "$(MODEL)"
