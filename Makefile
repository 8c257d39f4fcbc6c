# Each target first installs the checkout into .venv.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
C_FILES := $(wildcard csrc/*.[ch] csrc/*/*.[ch] tests/*/*.[ch] tests/*/*.cu tests/*/*.cpp examples/*.cu \
	benchmarks/*.cu)
BUILT_FROM := pyproject.toml CMakeLists.txt $(wildcard csrc/*.* csrc/*/* groups groups/* groups/*/*)

CUPTI_RELEASES := 12.6.80 12.8.90 12.9.79 13.1.115 13.5.76

.PHONY: demo test lint fakes cupti-releases

demo: .venv/installed
	@PATH="$(BIN):$$PATH" sh examples/demo.sh

test: .venv/installed
	$(BIN)/python -m pytest

# With these, the tests check every group against each release as well.
cupti-releases: $(CUPTI_RELEASES:%=build/cupti/%)

build/cupti/%: | .venv/installed
	$(BIN)/pip install --quiet --no-deps --target $@ nvidia-cuda-cupti$(if $(filter 12.%,$*),-cu12)==$*

# For `eval "$(make -s fakes)"`, after which this shell's perfctr runs on a fake GPU.
fakes: .venv/installed
	@$(BIN)/python tests/fakes/build.py

lint: .venv/installed
	$(BIN)/pip install --quiet --editable '.[test,lint]'
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(C_FILES)
	for cc in gcc clang; do \
		CC=$$cc PERFCTR_WERROR=1 $(BIN)/pip wheel --quiet --no-deps -w build/$$cc . || exit; done

.venv/installed: $(BUILT_FROM)
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[test]' >&2
	@touch $@
