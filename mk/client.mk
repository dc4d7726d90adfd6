# The client library, and the `raymill` command. The command holds its own copy of the library, so
# it runs from wherever it is put.

.PHONY: install-client

CLIENT_OBJECTS := $(call objects,$(call sources,client/lib))
CLIENT_LIBS := $(shell pkg-config --libs libcurl jansson)
CLIENT_SONAME := libraymill-client.so.0
CLIENT_LIBRARY := $(BUILD)/lib/$(CLIENT_SONAME)

PROGRAMS += $(BUILD)/bin/raymill
INSTALL_STEPS += install-client

$(CLIENT_OBJECTS): C_OPTIONS += -fPIC

$(CLIENT_LIBRARY): $(CLIENT_OBJECTS) client/lib/exports.map
	@mkdir -p $(@D)
	@echo "link $@"
	@$(LINK) -shared -Wl,-soname,$(CLIENT_SONAME),--version-script=client/lib/exports.map -o $@ \
		$(CLIENT_OBJECTS) $(CLIENT_LIBS)
	@ln -sf $(CLIENT_SONAME) $(@D)/libraymill-client.so

$(BUILD)/bin/raymill: $(call objects,$(call sources,client/command)) $(CLIENT_OBJECTS)
	@mkdir -p $(@D)
	@echo "link $@"
	@$(LINK) -o $@ $^ $(CLIENT_LIBS) -lm

all: $(CLIENT_LIBRARY)

$(call objects,client/command/admin/samples.c): $(SAMPLES)
$(call objects,client/command/admin/samples.c) $(BUILD)/tidy/client/command/admin/samples.c.ok: \
		C_OPTIONS += -DSAMPLE_ARCHIVE='"$(SAMPLES)"'

$(BUILD)/targets/client_%: LIBS += $(CLIENT_LIBS)
$(BUILD)/targets/client_arrays: $(CLIENT_OBJECTS)
$(BUILD)/targets/client_table: $(call objects,client/command/jobs/recording.c \
	client/command/jobs/tum.c \
	$(addprefix client/command/common/,table.c text.c options.c progress.c inputs.c))

install-client: $(CLIENT_LIBRARY)
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/include client/include/raymill.h
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/lib $(CLIENT_LIBRARY)
	ln -sf $(CLIENT_SONAME) $(DESTDIR)$(PREFIX)/lib/libraymill-client.so
	install -d $(DESTDIR)$(PREFIX)/lib/pkgconfig
	sed 's|@PREFIX@|$(abspath $(PREFIX))|; s|@VERSION@|$(VERSION)|' client/raymill.pc.in \
		>$(DESTDIR)$(PREFIX)/lib/pkgconfig/raymill.pc

# A GPU's drivers, for the tests of device="cuda" on a machine without one.
test-programs test-integration: $(BUILD)/tests/cuda_driver.so $(BUILD)/tests/cuda_import.so

$(BUILD)/tests/cuda_driver.so: SHIM_FLAGS := -Wl,-soname,libcuda.so.1
$(BUILD)/tests/cuda_import.so: SHIM_FLAGS := -lOpenCL
$(BUILD)/tests/cuda_%.so: tests/shims/cuda_%.c
	@mkdir -p $(@D)
	@echo "link $@"
	@$(CC) $(C_OPTIONS) -O1 -fPIC -shared -o $@ $< $(SHIM_FLAGS)

# The Python client's typed parameters, after a change to a route's.
.PHONY: python-parameters
python-parameters: all
	@RAYMILL_BIN=$(abspath $(BUILD)/bin) $(PYTHON) -B tools/python_parameters.py
