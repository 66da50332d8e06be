# Embeds files in the binary. $(BUILD)/gen/embed/PATH.inc lists the bytes of PATH and a final NUL:
#
#     static const char text[] = {
#     #include "embed/PATH.inc"
#     };
#
# Make the object that includes it, and `generated`, depend on $(call embedded,PATH...).

$(BUILD)/gen/embed/%.inc: %
	@mkdir -p $(@D)
	@{ od -An -v -to1 $< | sed "s/ \([0-7]*\)/'\\\\\1',/g"; echo 0; } > $@

# Every generated file that a source includes; the linter needs them too.
.PHONY: generated
generated:
