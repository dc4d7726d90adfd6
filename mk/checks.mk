# `make checks` repeats tests where faults show that a plain run hides. Each is a target too:
#
#   check-address   ASan and UBSan: the unit tests, on the kernels made for GPUs, and ADDRESS_TESTS.
#   check-threads   TSan: the server's tests, which are all but SINGLE_THREADED_TESTS.
#   check-kernels   Oclgrind, which sees inside kernels: both shapes of each, on small inputs.
#
# drivers.mk adds two more.
#
# `make long` runs check-everything: both sanitizers on every test but those in
# tests/integration/console, whose time goes to the browser.

.PHONY: checks check-address check-threads check-kernels check-everything

integration_tests = $(1:%=tests/integration/test_%.py)

# Those that parse requests, files and stored data, and those that fail allocations and so may leak.
ADDRESS_TESTS := $(call integration_tests,requests limits extremes ranges formats drr_volumes \
	drr_dicom drr_volume_files drr_xrays drr_realism heightmap_files heightmap_crs \
	drive_command cloud_writers lidar_files lidar_cases calibration_files heightmap_geotiff stored_formats damage faults client_library client_command client_fuse \
	local local_callers local_cuda)
# Those of the jobs' results, the parsers and the tools, in which requests seldom overlap.
SINGLE_THREADED_TESTS := $(call integration_tests,drr_% fusion_% heightmap% lidar% calibration_files sensor_models \
	drive_% cloud_writers cloud_order formats stored_formats extremes damage client_command client_fuse client_python client_notebook manual tools \
	ros_% recordings layout openapi samples serve entry_point local_cuda)
ALL_TESTS := $(sort $(wildcard tests/integration/test_*.py))
THREAD_TESTS := $(filter-out $(SINGLE_THREADED_TESTS),$(ALL_TESTS))
THREAD_UNITS := runtime store

# The leak check misreads glibc's thread-local blocks once PoCL has compiled a kernel, and crashes.
SANITIZER_ENV := ASAN_OPTIONS=intercept_tls_get_addr=0 \
	LSAN_OPTIONS=suppressions=$(abspath tests/leaks.supp):print_suppressions=0 \
	UBSAN_OPTIONS=print_stacktrace=1 \
	TSAN_OPTIONS=halt_on_error=1:suppressions=$(abspath tests/races.supp)

KERNEL_TESTS := $(filter $(KERNEL_FOLDERS) wire,$(notdir $(wildcard tests/unit/*)))

SANITIZED_MAKE = $(SANITIZER_ENV) $(MAKE) --no-print-directory CFLAGS='-O1 -g1' WERROR= SAMPLES=$(SAMPLES) \
	TEST_PROCESSES=0
ADDRESS_MAKE = $(SANITIZED_MAKE) BUILD=$(BUILD)/address SANITIZE=address,undefined
THREAD_MAKE = $(SANITIZED_MAKE) BUILD=$(BUILD)/threads SANITIZE=thread

checks: check-address check-threads check-kernels

check-address: $(SAMPLES)
	+@RAYMILL_KERNELS=gpu $(ADDRESS_MAKE) test-unit
	+@$(ADDRESS_MAKE) test-integration PYTEST_ARGS='$(ADDRESS_TESTS) $(PYTEST_ARGS)'

check-threads: $(SAMPLES)
	+@$(THREAD_MAKE) test UNIT_FOLDERS='$(THREAD_UNITS)' PYTEST_ARGS='$(THREAD_TESTS) $(PYTEST_ARGS)'

check-everything:
	+@$(MAKE) --no-print-directory check-address check-threads ADDRESS_TESTS='$(ALL_TESTS)' \
		THREAD_TESTS='$(ALL_TESTS)' THREAD_UNITS='$(UNIT_FOLDERS)'

check-kernels: $(KERNEL_TESTS:%=check-kernels-%)

# Oclgrind exits with 0 whatever it finds, so anything that it says fails the check.
oclgrind = RAYMILL_TEST_SMALL=1 RAYMILL_KERNELS=$(1) oclgrind --check-api $(2) $< 2>$<.oclgrind \
	&& [ ! -s $<.oclgrind ] || { head -n 60 $<.oclgrind; false; }

# Races are sought in the GPU's kernels only: fusion's CPU kernels read, on purpose, words that
# other threads may be writing.
check-kernels-%: $(BUILD)/tests/%
	@$(call oclgrind,cpu)
	@$(call oclgrind,gpu,--data-races)

# A raymilld whose allocations, device calls and store writes a test can fail.
WRAPPED := rm_fault database_write database_delete fusion_save_history malloc calloc clCreateBuffer \
	clCreateKernel clSetKernelArg clFinish

test-programs test-integration: $(BUILD)/tests/faulty/raymilld

$(BUILD)/tests/faulty/raymilld: $(call objects,server/main.c $(wildcard tests/faults/*.c)) $(SERVER) \
		$(API) $(COMPUTE)
	@mkdir -p $(@D)
	@echo "link $@"
	@$(LINK) -o $@ $^ $(WRAPPED:%=-Wl,--wrap=%) $(LIBS)
