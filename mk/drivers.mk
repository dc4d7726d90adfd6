# Other OpenCL drivers than the host's; tools/with-driver gets them. `make checks` runs the first two.
#
#   check-gpu-builds      compiles every kernel for an AMD and an Intel GPU, without running it.
#   check-intel           the kernels' unit tests, on Intel's CPU runtime.
#   test-drivers          test-driver-NAME for each of OTHER_DRIVERS. Debian 13's need root.
#   test-driver-NAME      the kernels' unit tests, and the four jobs against the host's answers.

.PHONY: check-gpu-builds check-intel test-drivers test-kernels answers

OTHER_DRIVERS ?= intel pocl-7 pocl-6 rusticl
GPU_BUILDS := $(BUILD)/gpu-builds
# As rm_set_build_options gives them. AMD's runtime defines the version, and its compiler does not.
GPU_OPTIONS := -cl-std=CL1.2 -w -DRM_GPU=1 -DRM_NVIDIA=0
AMD_COMPILER ?= clang-15 -D__OPENCL_VERSION__=120 -target amdgcn-amd-amdhsa -mcpu=gfx90a \
	--rocm-device-lib-path=/usr/lib/x86_64-linux-gnu/amdgcn/bitcode
OCLOC := $(GPU_BUILDS)/ocloc/usr/bin/ocloc

checks: check-gpu-builds check-intel

check-gpu-builds: $(foreach maker,amd intel,$(KERNEL_FOLDERS:%=$(GPU_BUILDS)/$(maker)/%))

$(GPU_BUILDS)/amd/%: $(BUILD)/generated/kernels/%
	@mkdir -p $(@D)
	@echo "compile kernels/$* for AMD"
	@$(AMD_COMPILER) $(GPU_OPTIONS) -x cl -c -o $@ $<

$(GPU_BUILDS)/intel/%: $(BUILD)/generated/kernels/% | $(OCLOC)
	@echo "compile kernels/$* for Intel"
	@LD_LIBRARY_PATH=$(GPU_BUILDS)/ocloc/usr/lib/x86_64-linux-gnu $(OCLOC) compile -device tgllp \
		-options '$(GPU_OPTIONS)' -file $< -out_dir $(@D) -output $* -output_no_suffix

# Unpacked aside, since installing the package would register its driver for every test.
$(OCLOC):
	@mkdir -p $(GPU_BUILDS)
	cd $(GPU_BUILDS) && apt-get -qq -o "APT::Sandbox::User=$$(id -un)" download intel-opencl-icd \
		&& dpkg-deb --extract intel-opencl-icd_*.deb ocloc

# The unit programs that run kernels. rusticl has no 64-bit atomics, which the others need.
DEVICE_UNITS ?= known_answers runtime geometry $(KERNEL_TESTS)
RUSTICL_UNITS := known_answers runtime geometry wire drr heightmap

test-kernels: $(DEVICE_UNITS:%=$(BUILD)/tests/%)
	@failed=0; for program in $^; do $$program || failed=1; done; exit $$failed

check-intel: $(DEVICE_UNITS:%=$(BUILD)/tests/%)
	+@tools/with-driver intel $(MAKE) --no-print-directory test-kernels

ANSWERS ?= $(BUILD)/answers
DRIVER ?= host
AGREEMENT = RAYMILL_BIN=$(abspath $(BUILD)/bin) PYTHONPATH=tools $(PYTHON) -B tests/drivers/agreement.py

answers: all
	$(AGREEMENT) save $(ANSWERS)/samples $(ANSWERS)/$(DRIVER).npz

$(ANSWERS)/host.npz: $(BUILD)/bin/raymilld $(BUILD)/bin/raymill tests/drivers/agreement.py
	@rm -rf $(ANSWERS)/samples
	$(BUILD)/bin/raymill samples $(ANSWERS)/samples
	$(AGREEMENT) save $(ANSWERS)/samples $@

# Debian 13 has other libraries, so it has a build of its own.
test-driver-pocl-6: DRIVER_SETTINGS = BUILD=$(BUILD)/debian-13
test-driver-rusticl: DRIVER_SETTINGS = BUILD=$(BUILD)/debian-13 DEVICE_UNITS='$(RUSTICL_UNITS)'

test-driver-%: $(ANSWERS)/host.npz
	+@tools/with-driver $* make --no-print-directory --keep-going test-kernels answers DRIVER=$* \
		ANSWERS=$(ANSWERS) SAMPLES=$(SAMPLES) $(DRIVER_SETTINGS)
	$(AGREEMENT) compare $< $(ANSWERS)/$*.npz

# In turn, since they share builds.
test-drivers:
	+@$(MAKE) --no-print-directory long LONG_STEPS='$(OTHER_DRIVERS:%=test-driver-%)'
