# Each folder of tests/unit/ is one Check program, build/tests/FOLDER.

.PHONY: test test-programs test-headers test-unit test-integration test-packages

UNIT_FOLDERS := $(sort $(notdir $(patsubst %/,%,$(dir $(wildcard tests/unit/*/*.c)))))
UNIT_PROGRAMS := $(UNIT_FOLDERS:%=$(BUILD)/tests/%)
# Test files that run at once, each with servers of its own; 0 runs them in turn. More than there
# are cores, since many tests wait on timers and on the disk.
TEST_PROCESSES ?= 4
REFERENCE := $(BUILD)/lib/libraymill-reference.a

$(REFERENCE): $(call objects,$(call sources,tests/reference))

# A folder with a probe.cl runs those kernels in place of the product's. Their names start FOLDER_.
probe = $(if $(wildcard tests/unit/$(1)/probe.cl),$(BUILD)/generated/probes/$(1).o)

$(BUILD)/generated/probes/%.c: tests/unit/%/probe.cl $$(wildcard tests/unit/$$*/*.h kernels/*/*.h)
	@mkdir -p $(@D)/joined
	@tools/join-kernels $< >$(@D)/joined/$*
	@tools/embed rm_kernel_sources $(@D)/joined/$* >$@

$(BUILD)/tests/%: $$(call objects,$$(wildcard tests/unit/$$*/*.c tests/unit/*.c)) \
		$$(call probe,$$*) $(REFERENCE) $(SERVER) $(API) $(COMPUTE)
	@mkdir -p $(@D)
	@echo "link $@"
	@$(LINK) -o $@ $^ $(LIBS) $(shell pkg-config --libs check libcurl)

test-programs: all $(UNIT_PROGRAMS)

# A feature that crosses two jobs includes the headers of both, so no two may clash.
test-headers:
	@printf '#include "%s"\n' $(sort $(wildcard compute/*/*.h)) \
		| $(CC) $(C_OPTIONS) -Werror -fsyntax-only -x c -

# The store's goes first, since it mostly waits.
test-unit: test-programs test-headers \
	$(addprefix test-unit-,$(filter store,$(UNIT_FOLDERS)) $(UNIT_FOLDERS))

# They run side by side, so each one's output is held until it ends.
test-unit-%: $(BUILD)/tests/% | test-programs
	@$< >$<.log 2>&1; status=$$?; cat $<.log; exit $$status

# Python packages that Debian lacks. Every build shares them, at the path that pyproject.toml names.
test-programs test-integration: test-packages
test-packages: build/test-packages/ready

build/test-packages/ready: tools/test-packages.txt
	@rm -rf $(@D)
	$(PYTHON) -m pip install --quiet --no-deps --target $(@D) -r $<
	@touch $@

test-integration: all
	RAYMILL_BIN=$(abspath $(BUILD)/bin) $(PYTHON) -m pytest -n $(TEST_PROCESSES) --dist loadfile \
		$(PYTEST_ARGS)

test: test-unit
	@$(MAKE) --no-print-directory test-integration
