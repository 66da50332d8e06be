# The samples, each built into a launcher that holds its code for SAMPLE_TARGETS.

SAMPLE_TARGETS ?= sm_90a

.PHONY: samples
samples: $(patsubst %.tile,$(BUILD)/%.c,$(wildcard samples/*.tile)) ## Compile every sample to a C launcher

$(BUILD)/samples/%.c $(BUILD)/samples/%.h: samples/%.tile $(BUILD)/heddle
	@mkdir -p $(@D)
	$(BUILD)/heddle $< -t $(SAMPLE_TARGETS) -o $(BUILD)/samples/$*.c -o $(BUILD)/samples/$*.h
