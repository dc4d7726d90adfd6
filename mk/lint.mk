# Each C file leaves a stamp, so that a second run checks only what changed.

.PHONY: lint lint-format lint-tidy lint-shell lint-python format

LINTERS ?= $(BUILD)/linters
CODE_FOLDERS := $(wildcard api bench client compute demo deploy kernels server tests tools .ci)
find_code = $(sort $(shell find $(CODE_FOLDERS) -type f \( $(1) \) -not -path '*/build/*'))
FORMATTED = $(call find_code,-name '*.[ch]' -o -name '*.cl' -o -name '*.cpp')
SCRIPTS = $(shell grep -rlIE '^#!/(usr/)?bin/(env )?(ba)?sh' $(CODE_FOLDERS))
PYTHON_SOURCES = $(filter-out tests/%,$(call find_code,-name '*.py')) tests/typing/calls.py

lint: lint-format lint-tidy lint-shell lint-python

lint-format:
	@clang-format --dry-run --Werror $(FORMATTED)

lint-tidy: $(patsubst %,$(BUILD)/tidy/%.ok,$(call sources,$(CODE_FOLDERS)))

# The analyser's default depth would take most of the 20 minutes that a whole check may last.
$(BUILD)/tidy/%.ok: % .clang-tidy | $(GENERATED)
	@mkdir -p $(@D)
	@echo "tidy $<"
	@clang-tidy --quiet $< -- $(C_OPTIONS) -Iclient/include -Werror -fno-caret-diagnostics \
		-Xclang -analyzer-config -Xclang max-nodes=10000
	@touch $@

lint-shell:
	shellcheck -x $(SCRIPTS)

$(LINTERS)/bin/ruff:
	$(PYTHON) -m venv $(LINTERS)
	$(LINTERS)/bin/pip install --quiet -r tools/linters.txt

lint-python: $(LINTERS)/bin/ruff
	$(LINTERS)/bin/ruff check --no-cache .
	@$(LINTERS)/bin/ruff format --no-cache --check $(call find_code,-name '*.py')
	@$(LINTERS)/bin/mypy $(PYTHON_SOURCES)

format: $(LINTERS)/bin/ruff
	@clang-format -i $(FORMATTED)
	@$(LINTERS)/bin/ruff format --no-cache $(call find_code,-name '*.py')
