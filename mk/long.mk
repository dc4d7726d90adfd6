# `make long` runs what takes too long for CI, which is hours. It goes on past a failure, and names
# the steps that failed. Each step is a target too:
#
#   test-acceptance    tests/acceptance: long runs, and comparisons with other tools.
#   test-systems       tests/systems: the packages and the source, in fresh Debians. It needs root.
#   test-ros           see ros.mk.
#   test-drivers       see drivers.mk.
#   test-sweeps        `make test` with every fault tried at every step, not at a sample.
#   check-everything   every test under ASan and UBSan, and under TSan.
#   fuzz               see fuzz.mk.

.PHONY: long test-acceptance test-systems test-sweeps

LONG_STEPS ?= test-acceptance test-systems test-ros test-drivers test-sweeps check-everything fuzz
ACCEPTANCE ?= $(BUILD)/acceptance

long: data
	+@failed=; for step in $(LONG_STEPS); do \
		$(MAKE) --no-print-directory $$step || failed="$$failed $$step"; \
	done; [ -z "$$failed" ] || { echo "Failed:$$failed"; false; }

test-acceptance: test-programs $(ACCEPTANCE)/ready
	RAYMILL_BIN=$(abspath $(BUILD)/bin) $(ACCEPTANCE)/bin/python -m pytest -s tests/acceptance \
		$(PYTEST_ARGS)

$(ACCEPTANCE)/ready: tests/acceptance/requirements.txt
	$(PYTHON) -m venv --system-site-packages $(ACCEPTANCE)
	$(ACCEPTANCE)/bin/pip install --quiet -r $<
	@touch $@

test-systems: wheel deb
	RAYMILL_BIN=$(abspath $(BUILD)/bin) $(PYTHON) -m pytest -s tests/systems $(PYTEST_ARGS)

test-sweeps:
	+@FAULT_EVERY_STEP=1 $(MAKE) --no-print-directory test
