# Installing and packing. An installed copy finds its parts relative to bin/heddle, so it may be moved.

PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/^.define HEDDLE_VERSION "\(.*\)"/\1/p' include/heddle/options.h)
INSTALLED = $(DESTDIR)$(PREFIX)
DIST = $(abspath $(BUILD))/dist
DIST_NAME = heddle-$(VERSION)-$(shell uname -m)
DIST_TIME = $(or $(SOURCE_DATE_EPOCH),$(shell git log -1 --format=%ct 2>/dev/null),0)
# The tools that `make setup` fetched go with a local install. They are NVIDIA's, so no package holds them.
FETCHED_TOOLS ?= $(wildcard $(TOOLS)/cuda/bin/*)

NOTICES := $(BUILD)/NOTICES
SHARED = $(INSTALLED)/share/heddle
MANUAL = $(INSTALLED)/share/doc/heddle

$(NOTICES): tools/notices.sh
	bash $< $(LLVM_CONFIG) $(CC) > $@

.PHONY: install install-binaries uninstall dist
install-binaries: all $(NOTICES)
	install -D -s -t "$(INSTALLED)/bin" $(BUILD)/heddle
	install -D -s -m 644 -t "$(INSTALLED)/lib" $(BUILD)/libheddle.so
	install -D -s -m 644 -t "$(INSTALLED)/lib/heddle/emu" $(BUILD)/emu/libcuda.so.1 $(BUILD)/emu/libamdhip64.so
	install -D -m 644 -t "$(INSTALLED)/lib/cmake/Heddle" share/HeddleConfig.cmake
	install -D -m 644 -t "$(INSTALLED)/include" include/heddle.h share/heddle.mk
	install -D -m 644 -t "$(MANUAL)" $(NOTICES)

# The manual's links are those of a checkout, so each folder of it sees the others.
install: install-binaries ## Install under DESTDIR and PREFIX
	$(if $(FETCHED_TOOLS),install -D -t "$(INSTALLED)/lib/heddle/cuda/bin" $(FETCHED_TOOLS))
	install -D -m 644 -t "$(INSTALLED)/share/man/man1" man/heddle.1
	install -m 644 -t "$(MANUAL)" README.md CHANGELOG.md
	cp -R docs "$(MANUAL)"
	mkdir -p "$(SHARED)"
	tar -c --exclude=build --exclude=__pycache__ samples stdlib editors | tar -x --no-same-owner -C "$(SHARED)"
	ln -sf ../../heddle/samples ../../heddle/stdlib ../../heddle/editors ../../../include "$(MANUAL)"
	ln -sf ../doc/heddle/docs "$(SHARED)"

uninstall: ## Remove what `make install` put there
	cd "$(INSTALLED)" && rm -rf bin/heddle lib/libheddle.so lib/heddle lib/cmake/Heddle include/heddle.h \
	    include/heddle.mk share/man/man1/heddle.1 share/doc/heddle share/heddle

dist: all ## Pack a tarball and a .deb into build/dist
	rm -rf $(DIST)/root
	+$(MAKE) --no-print-directory --old-file=all install DESTDIR=$(DIST)/root PREFIX=/usr FETCHED_TOOLS=
	tar -c --sort=name --owner=0 --group=0 --mtime=@$(DIST_TIME) -C $(DIST)/root --transform 's|^usr|$(DIST_NAME)|' usr \
	    | gzip -n > $(DIST)/$(DIST_NAME).tar.gz
	mkdir $(DIST)/root/DEBIAN
	sed -e 's/@version@/$(VERSION)/' -e "s/@architecture@/$$(dpkg --print-architecture)/" \
	    -e 's/@glibc@/2.$(GLIBC_MINOR)/' share/control.in > $(DIST)/root/DEBIAN/control
	SOURCE_DATE_EPOCH=$(DIST_TIME) dpkg-deb --root-owner-group -Zgzip -z6 --build $(DIST)/root $(DIST)
	rm -rf $(DIST)/root
