# The samples, each built into a launcher that holds its code for SAMPLE_TARGETS.

SAMPLE_TARGETS ?= sm_90a

.PHONY: samples demo
samples: $(patsubst %.tile,$(BUILD)/%.c,$(wildcard samples/*.tile samples/serving/*.tile)) ## Compile every sample to a C launcher

$(BUILD)/samples/%.c $(BUILD)/samples/%.h: samples/%.tile $(BUILD)/heddle
	@mkdir -p $(@D)
	$(BUILD)/heddle $< -t $(SAMPLE_TARGETS) -o $(BUILD)/samples/$*.c -o $(BUILD)/samples/$*.h

demo: all ## Compile a GEMM to a cubin, show its roles, and check it on the emulator
	$(BUILD)/heddle samples/gemm.tile -t sm_90a -o $(BUILD)/gemm.cubin
	$(BUILD)/heddle explain samples/gemm.tile
	$(BUILD)/heddle check samples/gemm.tile --on=emu M=200 N=264 K=320
