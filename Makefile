# Targets: all (the default), run, demo, data, test, checks, lint, long, bench, fuzz, cluster,
# install, wheel, deb, clean.
# Sources are found by folder; mk/ holds the rules of each further program and check.

VERSION := 0.2.0
BUILD ?= build
PREFIX ?= /usr/local
PYTHON ?= /usr/bin/python3
CFLAGS ?= -O2 -g
NIFTI_INCLUDE ?= /usr/include/nifti
JAVASCRIPT ?= /usr/share/javascript

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
.SECONDEXPANSION:
.PHONY: all run install clean

ifeq ($(MAKELEVEL)$(filter -j%,$(MAKEFLAGS)),0)
MAKEFLAGS += -j$(shell nproc)
endif

# Before anything asks pkg-config, since the answers depend on it. The targets that run something or
# make a package install what they lack. The others, plain `make` among them, only say what it is.
PACKAGE_GROUPS := $(if $(filter demo run test% check% lint bench% cluster fuzz%,$(MAKECMDGOALS)),run) \
	$(if $(filter test% check% lint bench% download-data,$(MAKECMDGOALS)),test) \
	$(if $(filter check%,$(MAKECMDGOALS)),checks) \
	$(if $(filter %wheel deb test-systems,$(MAKECMDGOALS)),packages) \
	$(filter lint fuzz cluster test-acceptance test-systems test-drivers,$(MAKECMDGOALS))
ifneq ($(MAKECMDGOALS),clean)
ifneq ($(shell tools/install-packages $(if $(strip $(PACKAGE_GROUPS)),,--check) build \
	$(PACKAGE_GROUPS) >&2 && echo ready),ready)
$(error The packages above are needed)
endif
endif

LIBRARIES := libmicrohttpd jansson libzstd zlib libdeflate libisal libxxhash sqlite3 spng libjpeg \
	gnutls libtiff-4 libarchive yaml-0.1 liblzf libnats proj libxml-2.0 OpenCL
WARNINGS := -Wall -Wextra -Wshadow -Wvla -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 \
	$(if $(WERROR),-Werror)
INCLUDES := -I. -I$(BUILD)/generated -isystem $(NIFTI_INCLUDE) \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(LIBRARIES)))
DEFINES := -D_GNU_SOURCE -DCL_TARGET_OPENCL_VERSION=120 -DRAYMILL_VERSION='"$(VERSION)"'
SANITIZER_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all \
	-fno-omit-frame-pointer)
# GCC 12 drops the rounding of (double)(float)x when it joins two of them into a vector.
EXACT_ROUNDING := -fno-tree-slp-vectorize
# -fopenmp-simd lets a loop ask to be vectorised, and links no library.
C_OPTIONS := -std=c11 -pthread -fopenmp-simd $(EXACT_ROUNDING) $(WARNINGS) $(INCLUDES) $(DEFINES) $(CPPFLAGS)
LIBS := -Wl,--as-needed $(shell pkg-config --libs $(LIBRARIES)) -lnifti2 -lgeotiff -lm
LINK = $(CC) -pthread $(CFLAGS) $(SANITIZER_FLAGS) $(LDFLAGS) -Wl,-z,relro,-z,now

sources = $(sort $(shell find $(1) -name '*.c' 2>/dev/null))
objects = $(patsubst %.c,$(BUILD)/objects/%.o,$(1))

KERNEL_FOLDERS := $(sort $(notdir $(patsubst %/,%,$(dir $(wildcard kernels/*/*.cl)))))
MODULES := $(patsubst api/%/module.c,%,$(wildcard api/*/module.c))
# The builds with sanitizers share this one.
SAMPLES ?= $(BUILD)/samples.tar
# The console draws with three.js and Leaflet, from Debian's libjs-three and libjs-leaflet.
THREE_ADDONS := controls/OrbitControls lines/LineMaterial lines/LineSegments2 lines/LineSegmentsGeometry
BROWSER_LIBRARIES := $(JAVASCRIPT)/three/three.module.js \
	$(THREE_ADDONS:%=$(BUILD)/generated/three/%.js) \
	$(JAVASCRIPT)/leaflet/leaflet.esm.min.js $(JAVASCRIPT)/leaflet/leaflet.css
ASSETS := $(SAMPLES) $(wildcard api/*.json server/console/*.html server/console/*.css \
	server/console/*.js server/console/*.svg server/console/*.md) $(BROWSER_LIBRARIES)
GENERATED := $(BUILD)/generated/modules.inc

COMPUTE := $(BUILD)/lib/libraymill.a
API := $(BUILD)/lib/libraymill-api.a
SERVER := $(BUILD)/lib/libraymill-server.a
PROGRAMS := $(BUILD)/bin/raymilld

$(COMPUTE): $(call objects,$(call sources,compute)) $(BUILD)/generated/kernels.o
$(API): $(call objects,$(call sources,api)) $(BUILD)/generated/assets.o
$(SERVER): $(call objects,$(filter-out server/main.c,$(call sources,server)))

$(BUILD)/lib/%.a:
	@mkdir -p $(@D)
	@rm -f $@
	@$(AR) rcs $@ $^

$(BUILD)/bin/raymilld: $(call objects,server/main.c) $(SERVER) $(API) $(COMPUTE)
	@mkdir -p $(@D)
	@echo "link $@"
	@$(LINK) -o $@ $^ $(LIBS)

$(BUILD)/objects/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	@echo "cc $<"
	@$(CC) $(C_OPTIONS) $(CFLAGS) $(SANITIZER_FLAGS) -fstack-protector-strong -MMD -MP -c -o $@ $<

$(BUILD)/generated/%.o: $(BUILD)/generated/%.c
	@$(CC) $(C_OPTIONS) -c -o $@ $<

# Each folder of kernels/ is one OpenCL program.
$(BUILD)/generated/kernels/%: $$(wildcard kernels/$$*/*.cl kernels/*/*.h) tools/join-kernels
	@mkdir -p $(@D)
	@tools/join-kernels $(sort $(filter %.cl,$^)) >$@

$(BUILD)/generated/kernels.c: $(KERNEL_FOLDERS:%=$(BUILD)/generated/kernels/%) tools/embed
	@tools/embed rm_kernel_sources $(filter-out tools/embed,$^) >$@

# The server has all of the console's files in one folder, so their imports lose their paths.
$(BUILD)/generated/three/%.js: $(JAVASCRIPT)/three/examples/jsm/%.js
	@mkdir -p $(@D)
	@sed 's|from "\.\./.*/|from "./|' $< >$@

$(BUILD)/generated/assets.c: $(ASSETS) tools/embed
	@mkdir -p $(@D)
	@tools/embed api_assets $(ASSETS) >$@

$(BUILD)/generated/modules.inc: $(MODULES:%=api/%/module.c)
	@mkdir -p $(@D)
	@for module in $(foreach name,$(MODULES),'MODULE($(name))'); do echo "$$module"; done >$@

include $(sort $(wildcard mk/*.mk))

all: $(PROGRAMS)

run: all
	$(BUILD)/bin/raymilld $(ARGS)

install: all $(INSTALL_STEPS)
	install -D -t $(DESTDIR)$(PREFIX)/bin $(PROGRAMS)
	for file in README.md CHANGELOG.md LICENSE $$(find docs -type f); do \
		install -D -m 644 $$file $(DESTDIR)$(PREFIX)/share/doc/raymill/$$file || exit; \
	done

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/objects -name '*.d' 2>/dev/null)
