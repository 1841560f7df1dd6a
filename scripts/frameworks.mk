# The adapters' tests and benchmark, on the real frameworks. The Makefile includes this.
#
# Two environments do for all. The first borrows torch and this package from $(VENV). The second has
# the Python and torch that torch-sim needs, and so a build of its own. MACE is there because it
# pins another e3nn than NequIP does.

PYTHON_3_12 ?= 3.12

UV_PACKAGES := uv==0.13.15
EITHER_PACKAGES := $(filter pytest==% ase==%,$(TEST_PACKAGES))

FIRST := $(VENV)-frameworks
FIRST_FRAMEWORKS := ase pyg nequip torchani metatomic
FIRST_PACKAGES := $(EITHER_PACKAGES) torch-geometric==2.8.1 nequip==0.19.1 torchani==2.9.0 \
	metatomic-torch==0.1.19 vesin==0.6.2

SECOND := .venv-frameworks-3.12
SECOND_FRAMEWORKS := torchsim schnetpack mace
SECOND_PACKAGES := $(EITHER_PACKAGES) pip torch==2.13.0 torch-sim-atomistic==0.8.0 \
	schnetpack==2.2.0 mace-torch==0.3.17

UV := $(VENV)/bin/uv
UV_STAMP := $(call stamp,$(UV_PACKAGES))
FIRST_STAMP := $(FIRST)/$(notdir $(call stamp,$(FIRST_PACKAGES)))
SECOND_STAMP := $(SECOND)/$(notdir $(call stamp,$(SECOND_PACKAGES)))
framework_tests = $(patsubst %,python/tests/frameworks/test_%.py,$(1))
site_packages = $$($(1)/bin/python -c 'import sysconfig; print(sysconfig.get_path("platlib"))')

.PHONY: test-frameworks bench-frameworks install-frameworks

# Optimising the second build would take minutes, and the tests' structures are tiny.
test-frameworks: SECOND_PROFILE := CARGO_PROFILE_RELEASE_OPT_LEVEL=0 CARGO_PROFILE_RELEASE_LTO=off
test-frameworks: install-frameworks
	$(FIRST)/bin/python -m pytest $(call framework_tests,$(FIRST_FRAMEWORKS)) $(ARGS)
	$(SECOND)/bin/python -m pytest $(call framework_tests,$(SECOND_FRAMEWORKS)) $(ARGS)

bench-frameworks: install-frameworks
	$(FIRST)/bin/python -m benches.frameworks $(FIRST_FRAMEWORKS)
	$(SECOND)/bin/python -m benches.frameworks $(SECOND_FRAMEWORKS)

install-frameworks: install $(FIRST_STAMP) $(SECOND_STAMP)
	NVCC=none $(SECOND_PROFILE) $(SECOND)/bin/python -m pip install --no-deps --force-reinstall .

$(UV_STAMP): | $(VENV)/bin/pip
	$(PIP) install $(UV_PACKAGES)
	touch $@

$(FIRST_STAMP): | $(UV_STAMP)
	$(UV) venv --clear --python $(VENV)/bin/python $(FIRST)
	echo "$(call site_packages,$(VENV))" > "$(call site_packages,$(FIRST))/project.pth"
	echo torch > $(FIRST)/borrowed.txt
	$(UV) pip install --python $(FIRST) --excludes $(FIRST)/borrowed.txt $(FIRST_PACKAGES)
	touch $@

$(SECOND_STAMP): | $(UV_STAMP)
	$(UV) venv --clear --python $(PYTHON_3_12) $(SECOND)
	$(UV) pip install --python $(SECOND) $(SECOND_PACKAGES)
	touch $@
