# The parts of the manual that are generated. Tests fail if the tables are out of date.

.PHONY: manual-tables manual-pictures console-pictures

manual-tables: all
	@RAYMILL_BIN=$(abspath $(BUILD)/bin) $(PYTHON) -B tools/manual_tables.py

# Runs the examples of each page, or of docs/PAGE.md, and keeps the pictures that it shows.
manual-pictures: all
	@KEEP_PICTURES=1 RAYMILL_BIN=$(abspath $(BUILD)/bin) $(PYTHON) -m pytest -q \
		$(if $(PAGE),'tests/integration/test_manual.py::test_examples_run[$(PAGE).md]',\
		tests/integration/test_manual.py)

console-pictures: all
	@RAYMILL_BIN=$(abspath $(BUILD)/bin) $(PYTHON) -B tools/console_pictures.py
