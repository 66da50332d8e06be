# A real language model through samples/llama, beside `transformers`.

MODEL ?= HuggingFaceTB/SmolLM2-135M-Instruct

.PHONY: model
model: python ## Run a real model on the emulator, and compare its logits with those of transformers
	$(WITH_PACKAGE) $(TORCH_PYTHON) -m llama.compare "$(MODEL)"
