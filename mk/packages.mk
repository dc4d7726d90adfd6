# Packages, which are left in build/dist. docs/install.md says what is in them.

.PHONY: wheel client-wheel server-wheel deb install-bundled

DIST ?= $(BUILD)/dist
WHEEL := $(abspath $(BUILD))/wheel
WHEEL_LIBRARIES := $(WHEEL)/libraries
WHEEL_TOOL := $(WHEEL_LIBRARIES)/bin/x86_64-conda-linux-gnu-

wheel: client-wheel server-wheel

client-wheel:
	@rm -rf $(DIST)/raymill-*.whl build/python
	$(PYTHON) -m pip wheel --quiet --no-build-isolation --no-deps --wheel-dir $(DIST) .

# The same build as any other, with another compiler and other libraries.
server-wheel: $(WHEEL_LIBRARIES)/ready $(SAMPLES)
	@rm -rf $(WHEEL)/installed $(DIST)/raymill_server-*.whl
	+@PKG_CONFIG_LIBDIR=$(WHEEL_LIBRARIES)/lib/pkgconfig:$(WHEEL_LIBRARIES)/share/pkgconfig \
		$(MAKE) --no-print-directory install-bundled BUILD=$(BUILD)/wheel SAMPLES=$(SAMPLES) \
		CC=$(WHEEL_TOOL)gcc CXX=$(WHEEL_TOOL)g++ AR=$(WHEEL_TOOL)ar CFLAGS=-O2 WERROR= \
		CPPFLAGS='-include deploy/wheel/old_glibc.h -Werror=implicit-function-declaration' \
		CXXFLAGS='-O1 -isystem $(WHEEL_LIBRARIES)/include' \
		LDFLAGS='-L$(WHEEL_LIBRARIES)/lib -Wl,-rpath-link,$(WHEEL_LIBRARIES)/lib' \
		OLD_GLIBC=1 LASZIP=$(WHEEL_LIBRARIES) \
		NIFTI_INCLUDE=$(WHEEL_LIBRARIES)/include/nifti GDCM_INCLUDE=$(WHEEL_LIBRARIES)/include/gdcm
	$(PYTHON) -B deploy/wheel/pack.py $(VERSION) $(WHEEL_LIBRARIES) $(WHEEL)/installed $(DIST)

$(WHEEL_LIBRARIES)/ready: deploy/wheel/get-libraries deploy/wheel/conda-packages.txt
	deploy/wheel/get-libraries $(@D)
	@touch $@

ifdef OLD_GLIBC
LIBS += -ldl -lrt
$(BUILD)/bin/raymilld $(BUILD)/bin/raymill: $(call objects,deploy/wheel/old_glibc.c)
$(BUILD)/bin/raymill: CLIENT_LIBS += -ldl

install-bundled: $(PROGRAMS)
	@install -D -t $(BUILD)/installed $^
endif

deb: all
	@rm -rf $(BUILD)/deb $(DIST)/raymill_*.deb
	+@$(MAKE) --no-print-directory install DESTDIR=$(abspath $(BUILD))/deb PREFIX=/usr
	deploy/debian/pack $(VERSION) $(BUILD)/deb $(DIST)
