# ARGS picks rows and options: make bench ARGS='drr --seconds 3'; make bench-peers ARGS=lidar.

.PHONY: bench bench-peers bench-bags

all: $(BUILD)/bin/raymill-bench

# The twins in tests/reference check what is timed.
$(BUILD)/bin/raymill-bench: $(call objects,$(call sources,bench client/lib) server/store/checksum.c) \
		$(BUILD)/lib/libraymill-reference.a $(API) $(COMPUTE)
	@mkdir -p $(@D)
	@echo "link $@"
	@$(LINK) -o $@ $^ $(LIBS) $(CLIENT_LIBS)

bench: all
	@$(BUILD)/bin/raymill-bench $(ARGS)

bench-peers: all
	@RAYMILL_BIN=$(abspath $(BUILD)/bin) PYTHONPATH=tools:client/python $(PYTHON) -m bench.peers \
		--venv $(BUILD)/peers $(ARGS)

bench-bags: all test-packages
	@RAYMILL_BIN=$(abspath $(BUILD)/bin) PYTHONPATH=tools:client/python:build/test-packages \
		$(PYTHON) -m bench.bags $(ARGS)
