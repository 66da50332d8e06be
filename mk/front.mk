# The front end's generated files: the lexer, the parser and the embedded standard library.

FRONT_GEN := $(BUILD)/gen/front
STDLIB := $(sort $(wildcard stdlib/*.tile))
FRONT_GENERATED_OBJECTS := $(addprefix $(BUILD)/obj/gen/front/,lexer.o parser.o)

$(FRONT_GEN)/lexer.c: grammar/lexer.re
	@mkdir -p $(@D)
	$(RE2C) -W -Werror --no-generation-date --no-version -o $@ $<

$(FRONT_GEN)/parser.c $(FRONT_GEN)/parser.h &: grammar/parser.y
	@mkdir -p $(@D)
	$(BISON) -Wall -Werror --header=$(FRONT_GEN)/parser.h -o $(FRONT_GEN)/parser.c $<

# A row for each module: its name and its text. The folder changes when a module is added or removed.
$(FRONT_GEN)/stdlib.inc: stdlib $(call embedded,$(STDLIB))
	@mkdir -p $(@D)
	@for file in $(STDLIB); do \
	    printf '{"%s", (const char[]){\n#include "embed/%s.inc"\n}},\n' $$(basename $$file .tile) $$file; \
	done > $@

$(FRONT_GENERATED_OBJECTS): ALL_CPPFLAGS += -Isrc/front
$(BUILD)/obj/gen/front/lexer.o $(addprefix $(BUILD)/obj/src/front/,syntax.o literals.o): $(FRONT_GEN)/parser.h
$(BUILD)/obj/src/front/program.o: $(FRONT_GEN)/stdlib.inc
generated: $(FRONT_GEN)/parser.h $(FRONT_GEN)/stdlib.inc
