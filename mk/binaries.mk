# How the binaries are linked. They run on any Linux with glibc 2.28, whichever built them, and need no other library
# but libgcc_s. PORTABLE= links this computer's shared libraries instead, as a sanitizer needs.

PORTABLE ?= $(if $(findstring -fsanitize,$(CFLAGS)),,yes)
GLIBC_MINOR := 28
GLIBC_STUBS := $(BUILD)/portable/libc.so

LINK_WITH_LLD = -B$(LLVM_BIN) -fuse-ld=lld -Wl,--gc-sections,--as-needed
SYSTEM_LIBS := -lm -ldl -lpthread

ifneq ($(PORTABLE),)
LINKED_IN := $(BUILD)/portable/libportable.a
LINK_FLAGS = $(LINK_WITH_LLD) -L$(BUILD)/portable -Wl,-z,defs
embedding = -Wl,-Bstatic $(1) -Wl,-Bdynamic
else
LINK_FLAGS = $(LINK_WITH_LLD)
embedding = $(1)
endif
LINK = $(CC) $(CFLAGS) $(LDFLAGS) $(LINK_FLAGS)
# What a library embeds is private, and so cannot clash with the program's own copy.
LINK_LIBRARY = $(LINK) -shared -Wl,-soname,$(@F),--exclude-libs,ALL,-Bsymbolic

$(GLIBC_STUBS): tools/glibc_stubs.sh
	bash $< $(GLIBC_MINOR) $(@D) $(CC)

# Debian compiles this for programs, in which `stdin` can be copied. It only picks a name for messages by that.
$(BUILD)/portable/libjansson.a: $(GLIBC_STUBS)
	objcopy --redefine-sym stdin=no_stream $$($(CC) -print-file-name=$(@F)) $@

$(BUILD)/portable/libportable.a: $(call objects_in,src/portable) $(BUILD)/portable/libjansson.a
	rm -f $@ && $(AR) rcD $@ $(filter %.o,$^)

$(BUILD)/obj/src/portable/%.o: ALL_CFLAGS += -fno-builtin
